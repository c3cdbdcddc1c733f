find_package(benchmark CONFIG REQUIRED)

add_executable(micro_benchmarks main.cpp device_benchmarks.cpp event_benchmarks.cpp)
target_link_libraries(micro_benchmarks PRIVATE
  pixeltrack_backends pixeltrack_messages pixeltrack_server pixeltrack_simulation benchmark::benchmark)
# The back ends' modules are found in ../lib, so it must stand one folder below the top of the build, as the programs do.
set_target_properties(micro_benchmarks PROPERTIES UNITY_BUILD ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# It takes the place of the cuda module for a server whose $PIXELTRACK_MODULE_PATH is this folder.
add_library(no_kernels MODULE no_kernels.cpp)
target_link_libraries(no_kernels PRIVATE pixeltrack_headers)
set_target_properties(no_kernels PROPERTIES
  OUTPUT_NAME pixeltrack-cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/no-kernels)
