# What src/web/ adds to warpmark_app: the HTTP library, the template library and the site's files.
# Without the two libraries, everything but `warpmark serve` is still built.

pkg_check_modules(HTTPLIB cpp-httplib>=0.11.4 cpp-httplib<0.19)
find_path(MUSTACHE_INCLUDE_DIR kainjow/mustache.hpp)
warpmark_embed(warpmark_app embedded_site src/web/assets *)

if(HTTPLIB_FOUND AND MUSTACHE_INCLUDE_DIR)
  # The library's options change its structs, so its one user must be compiled with the same.
  set_property(SOURCE src/web/http/server.cpp APPEND PROPERTY COMPILE_OPTIONS ${HTTPLIB_CFLAGS})
  target_include_directories(warpmark_app SYSTEM PRIVATE ${MUSTACHE_INCLUDE_DIR})
  target_link_libraries(warpmark_app PRIVATE ${HTTPLIB_LINK_LIBRARIES})
else()
  message(WARNING "No `warpmark serve`: it needs cpp-httplib 0.11 to 0.18 and kainjow/mustache.hpp")
  set_property(SOURCE src/web/http/server.cpp src/web/pages/templates.cpp PROPERTY HEADER_FILE_ONLY ON)
  set_property(SOURCE src/cli/serve.cpp APPEND PROPERTY COMPILE_DEFINITIONS WARPMARK_NO_SITE)
endif()
