# `cpack` in the build folder makes a Debian package.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The pixeltrack developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Reconstruction of CMS pixel events, as a gRPC service")
set(CPACK_PACKAGE_DESCRIPTION "The server, its client, the standalone program, the simulator and the C++ libraries,
with the manual, a Grafana dashboard and alerts for Prometheus.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/conffiles ${CMAKE_CURRENT_LIST_DIR}/debian/triggers)
set(CPACK_STRIP_FILES ON)
# Install with the true prefix under DESTDIR, since the prefix is written into the systemd unit.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} pixeltrack ALL / ${PROJECT_BINARY_DIR} pixeltrack etc /)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/debian/Depends.cmake)
set(CPACK_PIXELTRACK_BUILD ${PROJECT_BINARY_DIR})

install(FILES deploy/server.toml DESTINATION /etc/pixeltrack COMPONENT etc EXCLUDE_FROM_ALL)
include(CPack)
