# CMake's own HIP language does not work with Debian's layout, so clang is called directly.
set(PIXELTRACK_HIP_ARCHITECTURES gfx90a gfx1030 CACHE STRING "AMD GPUs to build for")
find_library(PIXELTRACK_HIP_LIBRARY amdhip64 PATHS /opt/rocm/lib)
find_path(PIXELTRACK_HIP_INCLUDE hip/hip_runtime.h PATHS /opt/rocm/include)
find_path(PIXELTRACK_HIP_BITCODE ocml.bc PATHS /opt/rocm/amdgcn/bitcode /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/amdgcn/bitcode)
find_program(PIXELTRACK_HIP_COMPILER NAMES amdclang++ clang++-15 PATHS /opt/rocm/bin)
if(NOT (PIXELTRACK_HIP_LIBRARY AND PIXELTRACK_HIP_INCLUDE AND PIXELTRACK_HIP_BITCODE AND PIXELTRACK_HIP_COMPILER))
  pixeltrack_missing_backend(hip "HIP, its device libraries or its clang was not found")
  return()
endif()

list(TRANSFORM PIXELTRACK_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
cmake_path(GET PIXELTRACK_HIP_INCLUDE PARENT_PATH rocm)
pixeltrack_foreign_module(hip SOURCE hip.cpp
  COMPILER ${PIXELTRACK_HIP_COMPILER}
  FLAGS ${architectures} --rocm-path=${rocm} --hip-device-lib-path=${PIXELTRACK_HIP_BITCODE}
        -fhip-fp32-correctly-rounded-divide-sqrt -fno-gpu-flush-denormals-to-zero -x hip
  LINK -x none ${PIXELTRACK_HIP_LIBRARY})
