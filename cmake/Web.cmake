# What src/web/ adds to warpmark_app: the HTTP library, the template library and the site's files.

pkg_check_modules(HTTPLIB REQUIRED cpp-httplib>=0.11.4)
find_path(MUSTACHE_INCLUDE_DIR kainjow/mustache.hpp REQUIRED)

# The library's options change its structs, so its one user must be compiled with the same.
set_property(SOURCE src/web/http/server.cpp APPEND PROPERTY COMPILE_OPTIONS ${HTTPLIB_CFLAGS})
target_include_directories(warpmark_app SYSTEM PRIVATE ${MUSTACHE_INCLUDE_DIR})
target_link_libraries(warpmark_app PRIVATE ${HTTPLIB_LINK_LIBRARIES})
warpmark_embed(warpmark_app embedded_site src/web/assets *)
