# What `cmake --install` and the wheel hold.

if(SKBUILD)
  set_target_properties(warpmark warpmark_binding PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS warpmark warpmark_binding warpmark_kernels DESTINATION warpmark)
  install(FILES ${python_generated} DESTINATION warpmark)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(warpmark PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(warpmark_kernels PROPERTIES EXPORT_NAME kernels)
install(TARGETS warpmark)
install(TARGETS warpmark_kernels EXPORT warpmark INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/warpmark TYPE INCLUDE)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/warpmark)
install(EXPORT warpmark NAMESPACE warpmark:: FILE warpmarkConfig.cmake DESTINATION ${config_folder})
write_basic_package_version_file(warpmarkConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/warpmarkConfigVersion.cmake DESTINATION ${config_folder})
