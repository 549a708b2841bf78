# The Python package, assembled in build/python/warpmark. It is built where TVM FFI is installed.

find_package(Python 3.10 COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -m tvm_ffi.config --includedir --libfiles
  OUTPUT_VARIABLE tvm_ffi_paths OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT tvm_ffi_paths)
  message(STATUS "No Python package: `pip install apache-tvm-ffi` and configure again to build it")
  return()
endif()
# Its own CMake package would change how the whole project links CUDA.
string(REPLACE "\n" ";" tvm_ffi_paths "${tvm_ffi_paths}")
list(POP_FRONT tvm_ffi_paths tvm_ffi_headers tvm_ffi_library)

set(python_package ${PROJECT_BINARY_DIR}/python/warpmark)
warpmark_glob(binding_sources src/python)
add_library(warpmark_binding MODULE)
warpmark_add_sources(warpmark_binding ${binding_sources})
target_link_libraries(warpmark_binding PRIVATE warpmark_engine ${tvm_ffi_library})
target_include_directories(warpmark_binding SYSTEM PRIVATE ${tvm_ffi_headers})
target_precompile_headers(warpmark_binding PRIVATE <fmt/format.h> src/python/ffi.hpp)
# Our own copy of the CUDA runtime must not stand in for PyTorch's, nor the other way round.
target_link_options(warpmark_binding PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(warpmark_binding PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${python_package})

# Links, so that an edit needs no build.
file(GLOB python_entries CONFIGURE_DEPENDS python/warpmark/*)
list(FILTER python_entries EXCLUDE REGEX "__pycache__")
file(MAKE_DIRECTORY ${python_package})
foreach(entry IN LISTS python_entries)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${python_package}/${name} SYMBOLIC)
endforeach()

set(python_generated ${python_package}/_calls.py ${python_package}/_call_names.py)
add_custom_command(OUTPUT ${python_generated}
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/python/generate_calls.py
          $<TARGET_FILE:warpmark_binding> ${python_package}
  DEPENDS warpmark_binding python/generate_calls.py VERBATIM)
add_custom_target(warpmark_python ALL DEPENDS ${python_generated})
