pixeltrack_tests(device
  SOURCES allocator_test.cpp driver_test.cpp scheduler_test.cpp setups_test.cpp shuffled_test.cpp steps_test.cpp
    worker_test.cpp
  PROGRAMS sim standalone)
if(TARGET pixeltrack-cuda)
  add_library(mock_driver MODULE mock_driver.cpp)
  set_target_properties(mock_driver PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/mock_driver)
  add_dependencies(device_tests mock_driver pixeltrack-cuda)
endif()
# It turns the checks of indices on, which must come before any header.
set_source_files_properties(shuffled_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# TSan excludes the other sanitizers, and needs only the kernels instrumented. Their copy here takes the place of the
# library's.
if(NOT PIXELTRACK_SANITIZE)
  pixeltrack_tests(threaded SOURCES threaded_test.cpp ${PROJECT_SOURCE_DIR}/backends/checked/threaded_kernels.cpp)
  target_compile_options(threaded_tests PRIVATE -fsanitize=thread -g1)
  target_link_options(threaded_tests PRIVATE -fsanitize=thread)
endif()
