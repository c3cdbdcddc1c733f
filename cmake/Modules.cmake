# Back ends that are shared libraries of their own, in lib/pixeltrack.

set(PIXELTRACK_BACKENDS auto CACHE STRING
    "Optional back ends to build: auto for all that are found, or a list from cuda, hip, alpaka, kokkos, sycl, stdpar")
set(PIXELTRACK_MODULE_DIR ${PROJECT_BINARY_DIR}/lib/pixeltrack)
set(PIXELTRACK_KERNEL_FOLDERS
    backends/gpu engine/conditions engine/include engine/kernels engine/model engine/phase1 engine/physics)

# This target builds every module.
add_custom_target(pixeltrack_modules)

function(pixeltrack_missing_backend name reason)
  if(name IN_LIST PIXELTRACK_BACKENDS)
    message(FATAL_ERROR "The ${name} back end was asked for, but ${reason}.")
  endif()
  message(STATUS "Leaving out the ${name} back end: ${reason}")
endfunction()

# Makes the MODULE library pixeltrack-NAME, which the caller has added, a back end: where it is built and installed.
function(pixeltrack_module name)
  target_link_libraries(pixeltrack-${name} PRIVATE pixeltrack_headers)
  set_target_properties(pixeltrack-${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PIXELTRACK_MODULE_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS pixeltrack-${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pixeltrack)
  add_dependencies(pixeltrack_modules pixeltrack-${name})
endfunction()

# Builds a back end's module from one source, with a compiler that CMake does not drive, such as HIP's or SYCL's clang.
# It takes: NAME SOURCE file COMPILER path FLAGS flags... LINK flags...
function(pixeltrack_foreign_module name)
  cmake_parse_arguments(ARG "" "SOURCE;COMPILER" "FLAGS;LINK" ${ARGN})
  set(module ${PIXELTRACK_MODULE_DIR}/libpixeltrack-${name}.so)
  # These compilers make several passes and write no reliable list of dependencies, so depend on all the kernels'
  # headers.
  list(TRANSFORM PIXELTRACK_KERNEL_FOLDERS REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1/*.h" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${patterns})
  add_custom_command(OUTPUT ${module}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${PIXELTRACK_MODULE_DIR}
    COMMAND ${ARG_COMPILER} -std=c++20 -O2 -fPIC -shared -fvisibility=hidden -Wall -Wextra
            $<$<BOOL:${PIXELTRACK_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/engine/include
            -DPIXELTRACK_VERSION="${PROJECT_VERSION}" ${ARG_FLAGS} -ffp-contract=off
            ${CMAKE_CURRENT_SOURCE_DIR}/${ARG_SOURCE} ${ARG_LINK} -o ${module}
    DEPENDS ${ARG_SOURCE} ${headers} ${PROJECT_SOURCE_DIR}/engine/device/device.h
    COMMENT "Building the ${name} back end" VERBATIM COMMAND_EXPAND_LISTS)
  add_custom_target(pixeltrack-${name} ALL DEPENDS ${module})
  install(FILES ${module} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pixeltrack)
  add_dependencies(pixeltrack_modules pixeltrack-${name})
endfunction()
