add_subdirectory(cpu)

pixeltrack_library(backends SOURCES registry.cpp USES pixeltrack_cpu)

# The public library. It exports what engine/include declares, and nothing else.
add_library(pixeltrack SHARED reconstructor.cpp $<TARGET_OBJECTS:pixeltrack_io>)
add_library(pixeltrack::pixeltrack ALIAS pixeltrack)
target_link_libraries(pixeltrack PRIVATE pixeltrack_backends pixeltrack_io)
target_compile_features(pixeltrack PUBLIC cxx_std_20)
target_include_directories(pixeltrack PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/engine/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(pixeltrack PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
