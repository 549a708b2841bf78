# Gives the harness a digest of the kernels' sources, so that a Run says which code it measured.
# The build runs this same file as a script whenever one of them changes.

if(CMAKE_SCRIPT_MODE_FILE)
  set(listing "")
  foreach(file IN LISTS files)
    file(SHA256 ${file} digest)
    string(APPEND listing "${digest}  ${file}\n")
  endforeach()
  string(SHA256 digest "${listing}")
  file(WRITE ${output}
    "namespace warpmark {\nconst char* kernel_sources_digest() { return \"sha256:${digest}\"; }\n}\n")
  return()
endif()

set(patterns)
foreach(folder core gpu ops)
  list(APPEND patterns src/${folder}/*.[ch]pp src/${folder}/*.cu src/${folder}/*.cuh)
endforeach()
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
set(output ${PROJECT_BINARY_DIR}/generated/kernel_sources_digest.cpp)
add_custom_command(OUTPUT ${output}
  COMMAND ${CMAKE_COMMAND} "-Dfiles=${files}" -Doutput=${output} -P ${CMAKE_CURRENT_LIST_FILE}
  DEPENDS ${files} ${CMAKE_CURRENT_LIST_FILE} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
set_source_files_properties(${output} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_sources(warpmark_engine PRIVATE ${output})
