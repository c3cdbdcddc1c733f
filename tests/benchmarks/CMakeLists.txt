find_package(benchmark CONFIG REQUIRED)

add_executable(micro_benchmarks main.cpp device_benchmarks.cpp event_benchmarks.cpp)
target_link_libraries(micro_benchmarks PRIVATE
  pixeltrack_backends pixeltrack_messages pixeltrack_simulation benchmark::benchmark)
# One level down, as the programs are, so that it finds the modules too.
set_target_properties(micro_benchmarks PROPERTIES UNITY_BUILD ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
