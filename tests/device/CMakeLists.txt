pixeltrack_tests(device SOURCES allocator_test.cpp scheduler_test.cpp setups_test.cpp shuffled_test.cpp)
# It turns the checks of indices on, which must come before any header.
set_source_files_properties(shuffled_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# TSan excludes the other sanitizers, and needs only the kernels instrumented. Their copy here takes the place of the
# library's.
if(NOT PIXELTRACK_SANITIZE)
  pixeltrack_tests(threaded SOURCES threaded_test.cpp ${PROJECT_SOURCE_DIR}/backends/checked/threaded_kernels.cpp)
  target_compile_options(threaded_tests PRIVATE -fsanitize=thread -g1)
  target_link_options(threaded_tests PRIVATE -fsanitize=thread)
endif()
