# How a source file is compiled follows from its name, so that adding one needs no edit here.
#
#   *.cpp                  host code, always compiled
#   cuda_*.cpp             host code that calls CUDA; left out of a build without it
#   reference*.cu, *_portable.cu   one source for host and device; plain C++ without CUDA
#   *sm90*.cu              Hopper only (sm_90a)
#   any other *.cu         sm_80 and later, or any GPU in src/bench/

function(warpmark_glob result)
  set(patterns)
  foreach(pattern IN LISTS ARGN)
    file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true ${PROJECT_SOURCE_DIR}/${pattern})
    foreach(folder IN LISTS folders)
      if(IS_DIRECTORY ${folder})
        list(APPEND patterns ${folder}/*.cpp ${folder}/*.cu)
      endif()
    endforeach()
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

function(warpmark_add_sources target)
  set(any_gpu "-gencode=arch=compute_75,code=[compute_75,sm_90]")
  foreach(source IN LISTS ARGN)
    cmake_path(GET source FILENAME name)
    set(options)
    if(name MATCHES "^reference.*\\.cu$|_portable\\.cu$")
      if(WARPMARK_CUDA)
        set(options -fmad=false -Xcompiler=${OpenMP_CXX_FLAGS} ${any_gpu})
      else()
        set_source_files_properties(${source} PROPERTIES LANGUAGE CXX SKIP_PRECOMPILE_HEADERS ON)
        set(options -O3)  # lifts tests of the dtype out of loops, which halves the time
      endif()
    elseif(name MATCHES "\\.cu$|^cuda_" AND NOT WARPMARK_CUDA)
      continue()
    elseif(name MATCHES "sm90.*\\.cu$")
      set(options -Xptxas=--warn-on-spills -gencode=arch=compute_90a,code=sm_90a)
    elseif(source MATCHES "/src/bench/[^/]*\\.cu$")
      set(options ${any_gpu})
    elseif(name MATCHES "\\.cu$")
      set(options -Xptxas=--warn-on-spills -gencode=arch=compute_80,code=sm_80 "-gencode=arch=compute_90,code=[compute_90,sm_90]")
    endif()
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS ${options})
    target_sources(${target} PRIVATE ${source})
  endforeach()
endfunction()

# Compiles the files under `folder` that match the remaining arguments into `target`, as
# `std::span<const warpmark::EmbeddedFile> warpmark::<function>()` (see src/core/embedded.hpp).
function(warpmark_embed target function folder)
  set(root ${PROJECT_SOURCE_DIR}/${folder})
  list(TRANSFORM ARGN PREPEND ${root}/ OUTPUT_VARIABLE patterns)
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  set(output ${PROJECT_BINARY_DIR}/generated/${function}.cpp)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -Dfunction=${function} -Droot=${root} "-Dfiles=${files}"
            -Doutput=${output} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake VERBATIM)
  set_source_files_properties(${output} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  target_sources(${target} PRIVATE ${output})
endfunction()
