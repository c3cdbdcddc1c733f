add_subdirectory(cpu)
add_subdirectory(checked)

set(optional cuda hip alpaka kokkos sycl stdpar)
foreach(name IN LISTS PIXELTRACK_BACKENDS)
  if(NOT name IN_LIST optional AND NOT name MATCHES "^(auto|cpu|checked)$")
    message(FATAL_ERROR "PIXELTRACK_BACKENDS names `${name}`, but there are only: auto;${optional}")
  endif()
endforeach()
foreach(name IN LISTS optional)
  if(name IN_LIST PIXELTRACK_BACKENDS OR "auto" IN_LIST PIXELTRACK_BACKENDS)
    add_subdirectory(${name})
  endif()
endforeach()

pixeltrack_library(backends
  SOURCES modules.cpp registry.cpp
  USES pixeltrack_checked pixeltrack_cpu pixeltrack_device ${CMAKE_DL_LIBS})
target_compile_definitions(pixeltrack_backends PRIVATE PIXELTRACK_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

# The public library. It exports what engine/include declares, and nothing else.
add_library(pixeltrack SHARED reconstructor.cpp $<TARGET_OBJECTS:pixeltrack_event_readers>)
add_library(pixeltrack::pixeltrack ALIAS pixeltrack)
target_link_libraries(pixeltrack PRIVATE pixeltrack_backends pixeltrack_formats)
target_compile_features(pixeltrack PUBLIC cxx_std_20)
target_include_directories(pixeltrack PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/engine/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(pixeltrack PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
