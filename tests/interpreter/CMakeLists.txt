# The PTX interpreter, and the cuda back end on top of it (docs/gpu-model.md). Nothing here is installed.
find_package(fmt CONFIG REQUIRED)
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

add_library(pixeltrack_interpreter STATIC
  arithmetic.cpp collectives.cpp control_flow.cpp cuda_runtime.cpp decoder.cpp device_memory.cpp executor.cpp
  fat_binary.cpp memory_unit.cpp model.cpp parser.cpp race_detector.cpp transfers.cpp)
target_link_libraries(pixeltrack_interpreter PUBLIC pixeltrack_headers fmt::fmt)
target_include_directories(pixeltrack_interpreter SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
# Both are needed to vectorise the loops over lanes, and neither changes a result.
target_compile_options(pixeltrack_interpreter PRIVATE -O3 -fno-trapping-math)

# An object library of CUDA sources, compiled as the back end is, but only for an H100 and with its PTX readable.
function(pixeltrack_interpreted_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC pixeltrack_interpreter)
  target_compile_options(${name} PRIVATE $<TARGET_PROPERTY:pixeltrack-cuda,COMPILE_OPTIONS> -Xfatbin=-compress=false)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES 90 CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden
                        CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}" OPTIMIZE_DEPENDENCIES ON)
endfunction()
pixeltrack_interpreted_objects(interpreted_kernels ${PROJECT_SOURCE_DIR}/backends/cuda/cuda.cu)

# Any program runs `cuda` on the interpreter if PIXELTRACK_MODULE_PATH names this module's folder.
add_library(interpreted_cuda MODULE)
target_link_libraries(interpreted_cuda PRIVATE interpreted_kernels)
target_link_options(interpreted_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(interpreted_cuda PROPERTIES
  OUTPUT_NAME pixeltrack-cuda LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/module)

add_executable(gpu_model gpu_model.cpp report.cpp)
target_link_libraries(gpu_model PRIVATE interpreted_kernels pixeltrack_device pixeltrack_formats)

if(PIXELTRACK_TESTS)
  add_subdirectory(tests)
endif()
