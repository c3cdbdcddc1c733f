find_program(PIXELTRACK_SYCL_COMPILER icpx)
if(NOT PIXELTRACK_SYCL_COMPILER)
  pixeltrack_missing_backend(sycl "icpx was not found")
  return()
endif()

cmake_path(GET PIXELTRACK_SYCL_COMPILER PARENT_PATH bin)
# icpx takes fast maths for its default. And it warns of each loop that it declines to unroll.
pixeltrack_foreign_module(sycl SOURCE sycl.cpp
  COMPILER ${PIXELTRACK_SYCL_COMPILER}
  FLAGS -fsycl -fp-model=precise -foffload-fp32-prec-div -foffload-fp32-prec-sqrt -Wno-overriding-option
        -Wno-pass-failed
  LINK -Wl,-rpath,${bin}/../lib)
