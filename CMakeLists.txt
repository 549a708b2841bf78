cmake_minimum_required(VERSION 3.22)
if(SKBUILD)  # pip shows this if the build fails
  execute_process(COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/scripts/install-packages --print build)
endif()
project(warpmark VERSION 0.1.0 LANGUAGES CXX)

include(cmake/Toolchain.cmake)
include(cmake/Sources.cmake)

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/binomial.hpp REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

configure_file(cmake/build_config.hpp.in generated/core/build_config.hpp)

# warpmark::kernels: the public API and the tuned kernels. It needs only the CUDA runtime.
warpmark_glob(kernel_sources src/core src/gpu src/ops/*)
set(contract_pattern "/(contract|reference)[^/]*$|/ops/probe/")
set(contract_sources ${kernel_sources})
list(FILTER kernel_sources EXCLUDE REGEX "${contract_pattern}")
list(FILTER contract_sources INCLUDE REGEX "${contract_pattern}")
add_library(warpmark_kernels SHARED)
add_library(warpmark::kernels ALIAS warpmark_kernels)
warpmark_add_sources(warpmark_kernels ${kernel_sources})
target_compile_features(warpmark_kernels PUBLIC cxx_std_20)
target_include_directories(warpmark_kernels PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/src>"
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/generated>")
target_link_libraries(warpmark_kernels PRIVATE fmt::fmt-header-only warpmark_cuda_runtime)

# The harness: operator descriptions, references, the Run record, checker, timers and worker.
file(GLOB operator_sources CONFIGURE_DEPENDS src/ops/*.cpp src/ops/*.cu)
warpmark_glob(engine_sources src/run src/bench)
list(FILTER engine_sources EXCLUDE REGEX "/run/manifest/")
add_library(warpmark_engine STATIC)
warpmark_add_sources(warpmark_engine ${operator_sources} ${contract_sources} ${engine_sources})
target_include_directories(warpmark_engine SYSTEM
  PUBLIC ${RANDOM123_INCLUDE_DIR} PRIVATE ${BOOST_MATH_INCLUDE_DIR})
target_link_libraries(warpmark_engine PUBLIC
  warpmark::kernels warpmark_cuda_runtime fmt::fmt nlohmann_json::nlohmann_json
  OpenMP::OpenMP_CXX OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})
target_precompile_headers(warpmark_engine PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp>")
include(cmake/SourceDigest.cmake)
warpmark_embed(warpmark_engine embedded_headers include warpmark/kernel.h)

include(cmake/Index.cmake)

# Everything else above the harness: file formats, the site and the subcommands.
warpmark_glob(app_sources src/formats src/web src/cli)
list(FILTER app_sources EXCLUDE REGEX "/cli/main.cpp$|/formats/import/")
add_library(warpmark_app STATIC)
warpmark_add_sources(warpmark_app ${app_sources})
target_link_libraries(warpmark_app PUBLIC warpmark_index PRIVATE CLI11::CLI11)
target_precompile_headers(warpmark_app PRIVATE cmake/precompiled.hpp)
warpmark_embed(warpmark_app embedded_suites suites *.jsonl)
include(cmake/Web.cmake)

add_executable(warpmark src/cli/main.cpp)
target_link_libraries(warpmark PRIVATE warpmark_app)

include(cmake/Python.cmake)
include(cmake/Install.cmake)

option(WARPMARK_TESTS "Build the tests" OFF)
if(WARPMARK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
