# CMake's own HIP language does not work with Debian's layout, so clang is called directly.
set(PIXELTRACK_HIP_ARCHITECTURES "" CACHE STRING
    "AMD GPUs to build for; if empty, gfx90a, gfx1030, and gfx942 where the compiler knows it")
find_library(PIXELTRACK_HIP_LIBRARY amdhip64 PATHS /opt/rocm/lib)
find_path(PIXELTRACK_HIP_INCLUDE hip/hip_runtime.h PATHS /opt/rocm/include)
find_path(PIXELTRACK_HIP_BITCODE ocml.bc PATHS /opt/rocm/amdgcn/bitcode /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/amdgcn/bitcode)
find_program(PIXELTRACK_HIP_COMPILER NAMES amdclang++ clang++-15 PATHS /opt/rocm/bin)
if(NOT (PIXELTRACK_HIP_LIBRARY AND PIXELTRACK_HIP_INCLUDE AND PIXELTRACK_HIP_BITCODE AND PIXELTRACK_HIP_COMPILER))
  pixeltrack_missing_backend(hip "HIP, its device libraries or its clang was not found")
  return()
endif()

cmake_path(GET PIXELTRACK_HIP_INCLUDE PARENT_PATH rocm)
set(toolchain --rocm-path=${rocm} --hip-device-lib-path=${PIXELTRACK_HIP_BITCODE})

set(architectures ${PIXELTRACK_HIP_ARCHITECTURES})
if(NOT architectures)
  set(architectures gfx90a gfx1030)
  # This fails unless both clang and the device libraries know the MI300.
  execute_process(
    COMMAND ${PIXELTRACK_HIP_COMPILER} ${toolchain} --offload-arch=gfx942 -nogpuinc -fsyntax-only -x hip /dev/null
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    list(APPEND architectures gfx942)
  endif()
endif()
message(STATUS "Building the hip back end for ${architectures}")

list(TRANSFORM architectures PREPEND --offload-arch=)
pixeltrack_foreign_module(hip SOURCE hip.cpp
  COMPILER ${PIXELTRACK_HIP_COMPILER}
  FLAGS ${architectures} ${toolchain} -fhip-fp32-correctly-rounded-divide-sqrt -fno-gpu-flush-denormals-to-zero -x hip
  LINK -x none ${PIXELTRACK_HIP_LIBRARY})
