# The public libraries with their headers and CMake package, the settings files, the systemd unit, the manual, and
# what monitors a farm. Programs install themselves.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/pixeltrack)

install(TARGETS pixeltrack EXPORT pixeltrack)
add_dependencies(pixeltrack_installed pixeltrack pixeltrack_modules)
install(DIRECTORY engine/include/pixeltrack TYPE INCLUDE)
if(PIXELTRACK_PROGRAMS)
  install(TARGETS pixeltrack_client_shared EXPORT pixeltrack)
  add_dependencies(pixeltrack_installed pixeltrack_client_shared)
  install(DIRECTORY client/include/pixeltrack TYPE INCLUDE)
  # The unit must name the program where it is, and the prefix is known only when installing.
  install(CODE "
    file(READ \"${PROJECT_SOURCE_DIR}/deploy/pixeltrack.service\" text)
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
    string(REPLACE =/usr/bin/ \"=\${prefix}/${CMAKE_INSTALL_BINDIR}/\" text \"\${text}\")
    file(WRITE \"\$ENV{DESTDIR}\${prefix}/lib/systemd/system/pixeltrack.service\" \"\${text}\")")
  install(FILES deploy/server.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/pixeltrack/config)
  install(FILES deploy/alerts.yml deploy/prometheus.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/pixeltrack/monitoring)
  install(FILES deploy/grafana/dashboards/pixeltrack.json DESTINATION ${CMAKE_INSTALL_DATADIR}/pixeltrack/monitoring
          RENAME dashboard.json)
  install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/pixeltrack)
  install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/pixeltrack)
endif()
install(DIRECTORY config DESTINATION ${CMAKE_INSTALL_DATADIR}/pixeltrack)
install(EXPORT pixeltrack NAMESPACE pixeltrack:: FILE pixeltrackConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/pixeltrackConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/pixeltrackConfigVersion.cmake DESTINATION ${package_dir})
