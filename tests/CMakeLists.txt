find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
add_compile_options(${PIXELTRACK_NOT_FUZZED} ${PIXELTRACK_LIGHTER_CHECKS})
add_compile_definitions(PIXELTRACK_SANITIZE="${PIXELTRACK_SANITIZE}")

pixeltrack_library(test_support
  SOURCES support/engine.cpp support/files.cpp support/process.cpp support/toy_detector.cpp
  USES pixeltrack_backends pixeltrack_formats pixeltrack_simulation GTest::gmock)
target_compile_definitions(pixeltrack_test_support PRIVATE
  PIXELTRACK_SOURCE_DIR="${PROJECT_SOURCE_DIR}" PIXELTRACK_BINARY_DIR="${PROJECT_BINARY_DIR}")

add_subdirectory(reference)
add_subdirectory(client)
add_subdirectory(conformance)
add_subdirectory(data)
add_subdirectory(device)
add_subdirectory(engine)
add_subdirectory(monitor)
add_subdirectory(service)
if(NOT PIXELTRACK_SANITIZE)
  add_subdirectory(benchmarks)
endif()
if(NOT TARGET pixeltrack-cuda)
  # The tests in `interpreter` are not built then, and this one says so.
  add_test(NAME Conformance.cuda_interpreted COMMAND ${CMAKE_COMMAND} -E echo "it takes nvcc, and the cuda back end")
  set_tests_properties(Conformance.cuda_interpreted PROPERTIES SKIP_REGULAR_EXPRESSION "it takes nvcc" LABELS interpreter)
endif()
if(PIXELTRACK_FUZZERS)
  add_subdirectory(fuzz)
endif()

set(PIXELTRACK_PYTEST "" CACHE FILEPATH "The pytest of an environment with tests/requirements.txt and our package")
foreach(folder compatibility deploy python scripts)
  if(PIXELTRACK_PYTEST)
    add_test(NAME Pytest.${folder} COMMAND ${PIXELTRACK_PYTEST} -ra -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
    set_tests_properties(Pytest.${folder} PROPERTIES ENVIRONMENT PIXELTRACK_BIN=${PROJECT_BINARY_DIR}/bin COST 100)
  endif()
endforeach()
