add_executable(fuzzer entry.cpp files_target.cpp pipeline_target.cpp requests_target.cpp)
target_link_libraries(fuzzer PRIVATE pixeltrack_hit_files pixeltrack_test_support pixeltrack_server)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES UNITY_BUILD ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

set(PIXELTRACK_FUZZ_SECONDS 5 CACHE STRING "How long each fuzz target runs as a test")
foreach(target pipeline files requests shared)
  add_test(NAME Fuzz.${target}
    COMMAND fuzzer --target=${target} -max_total_time=${PIXELTRACK_FUZZ_SECONDS} -timeout=60 -max_len=32768
            -print_final_stats=1 corpus-${target})
endforeach()
