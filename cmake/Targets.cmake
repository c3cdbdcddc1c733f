# The three kinds of target. Each takes: NAME SOURCES files... USES targets...

# An internal library, pixeltrack_NAME. Its headers are included by their path from the top of the repository.
function(pixeltrack_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(pixeltrack_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(pixeltrack_${name} PUBLIC pixeltrack_headers ${ARG_USES})
  # Most of the time to compile goes to the libraries' headers, so the sources are compiled as one.
  set_target_properties(pixeltrack_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# Links pixeltrack_NAME with a library that has no CMake package.
function(pixeltrack_uses_c_library name library header)
  find_path(${library}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${library}_LIBRARY ${library} REQUIRED)
  target_include_directories(pixeltrack_${name} SYSTEM PRIVATE ${${library}_INCLUDE_DIR})
  target_link_libraries(pixeltrack_${name} PRIVATE ${${library}_LIBRARY})
endfunction()

# An installed program, bin/pixeltrack-NAME.
function(pixeltrack_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(pixeltrack-${name} ${ARG_SOURCES})
  target_link_libraries(pixeltrack-${name} PRIVATE pixeltrack_headers ${ARG_USES})
  set_target_properties(pixeltrack-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  # Optimising CLI11 under the sanitizers takes half a minute, for code that runs once.
  if(PIXELTRACK_SANITIZE)
    set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
  endif()
  install(TARGETS pixeltrack-${name})
  add_dependencies(pixeltrack_installed pixeltrack-${name})
endfunction()

# A GoogleTest program, NAME_tests. PROGRAMS lists the programs that it starts. CTest runs each test by itself, unless
# the caller adds the tests BY_HAND.
function(pixeltrack_tests name)
  cmake_parse_arguments(ARG "BY_HAND" "" "SOURCES;USES;PROGRAMS" ${ARGN})
  add_executable(${name}_tests ${ARG_SOURCES})
  target_link_libraries(${name}_tests PRIVATE pixeltrack_test_support GTest::gmock_main ${ARG_USES})
  # Most of a test's time to compile goes to GoogleTest's templates, so a program's sources are compiled as one.
  set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  if(PIXELTRACK_SANITIZE)
    target_compile_options(${name}_tests PRIVATE -O0)
  else()
    target_compile_options(${name}_tests PRIVATE -O1)
  endif()
  # One level down, as the programs are, so that it finds the modules too.
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  foreach(program IN LISTS ARG_PROGRAMS)
    add_dependencies(${name}_tests pixeltrack-${program})
  endforeach()
  if(NOT ARG_BY_HAND)
    gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                         PROPERTIES TIMEOUT 900)
  endif()
endfunction()

# This target builds all that `cmake --install` needs, and none of the tests.
add_custom_target(pixeltrack_installed)

add_library(pixeltrack_headers INTERFACE)
target_include_directories(pixeltrack_headers INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/engine/include)
target_compile_definitions(pixeltrack_headers INTERFACE PIXELTRACK_VERSION="${PROJECT_VERSION}")
if(PIXELTRACK_ASSERTIONS OR PIXELTRACK_SANITIZE)
  target_compile_definitions(pixeltrack_headers INTERFACE PIXELTRACK_ASSERTIONS)
endif()
