include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  pixeltrack_missing_backend(cuda "nvcc was not found")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  # Code for sm_86 also runs on sm_89. `90` without `-real` gives PTX too, for newer cards.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 90)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  pixeltrack_missing_backend(cuda "C++20 needs nvcc 12 or later")
  return()
endif()

# CMake 3.25.1 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
# Fused multiply-add would change the bits. Division and square root need no flag, since they are exact by default.
set(options --fmad=false --expt-relaxed-constexpr -Werror=cross-execution-space-call -lineinfo -Xcompiler=-ffp-contract=off)

add_library(pixeltrack-cuda MODULE cuda.cu)
pixeltrack_module(cuda)
target_compile_options(pixeltrack-cuda PRIVATE
  ${options} -Xptxas=--warn-on-spills $<$<BOOL:${PIXELTRACK_WERROR}>:-Werror=all-warnings>)

# For scripts/gpu-check: the same module with a trap at each index out of bounds, and flags to build one on a GPU's host.
add_library(cuda_with_bounds_checks MODULE EXCLUDE_FROM_ALL cuda.cu)
target_link_libraries(cuda_with_bounds_checks PRIVATE pixeltrack_headers)
target_compile_options(cuda_with_bounds_checks PRIVATE ${options} -DPIXELTRACK_CHECK_BOUNDS)
set_target_properties(cuda_with_bounds_checks PROPERTIES
  OUTPUT_NAME pixeltrack-cuda LIBRARY_OUTPUT_DIRECTORY ${PIXELTRACK_MODULE_DIR}/bounds)
file(GENERATE OUTPUT nvcc-flags CONTENT
  "-std=c++20 -O3 -DNDEBUG -I. -Iengine/include -DPIXELTRACK_VERSION=\"${PROJECT_VERSION}\"
-Xcompiler=-fPIC,-fvisibility=hidden $<JOIN:${options}, >\n")

# The static runtime looks for the driver only when it is called, so the module loads anywhere.
set_target_properties(pixeltrack-cuda cuda_with_bounds_checks PROPERTIES
  CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden CUDA_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
