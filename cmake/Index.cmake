# Manifests, importers and the index.

find_package(PkgConfig REQUIRED)
pkg_check_modules(INDEX_LIBRARIES REQUIRED IMPORTED_TARGET libzstd re2 sqlite3>=3.38 yaml-cpp)

warpmark_glob(index_sources src/run/manifest src/formats/import src/index)
add_library(warpmark_index STATIC ${index_sources})
target_link_libraries(warpmark_index PUBLIC warpmark_engine PkgConfig::INDEX_LIBRARIES)
target_precompile_headers(warpmark_index PRIVATE cmake/precompiled.hpp <re2/re2.h>)
