# The public libraries with their headers and CMake package, and the settings files. Programs install themselves.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/pixeltrack)

install(TARGETS pixeltrack EXPORT pixeltrack)
install(DIRECTORY engine/include/pixeltrack TYPE INCLUDE)
if(PIXELTRACK_PROGRAMS)
  install(TARGETS pixeltrack_client_shared EXPORT pixeltrack)
  install(DIRECTORY client/include/pixeltrack TYPE INCLUDE)
endif()
install(DIRECTORY config DESTINATION ${CMAKE_INSTALL_DATADIR}/pixeltrack)
install(EXPORT pixeltrack NAMESPACE pixeltrack:: FILE pixeltrackConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/pixeltrackConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/pixeltrackConfigVersion.cmake DESTINATION ${package_dir})
