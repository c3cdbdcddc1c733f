option(PIXELTRACK_ALPAKA_ON_CUDA "Build the alpaka back end for NVIDIA GPUs, not for the host's cores" OFF)

# alpaka is headers only, so a copy of its sources serves as well as an installed one. Its own CMake package is not
# used: as installed, that of 3.0 stops the configuration. Only alpaka 3 has the header that is looked for here.
find_path(PIXELTRACK_ALPAKA_INCLUDE alpaka/onHost/Queue.hpp)
if(NOT PIXELTRACK_ALPAKA_INCLUDE)
  pixeltrack_missing_backend(alpaka "alpaka 3 was not found")
  return()
endif()

if(PIXELTRACK_ALPAKA_ON_CUDA)
  if(NOT TARGET pixeltrack-cuda)
    pixeltrack_missing_backend(alpaka "PIXELTRACK_ALPAKA_ON_CUDA needs the cuda back end to be built too")
    return()
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set_source_files_properties(alpaka.cpp PROPERTIES LANGUAGE CUDA)
  add_library(pixeltrack-alpaka MODULE alpaka.cpp)
  # The same cards, and the same flags for exact arithmetic.
  foreach(property COMPILE_OPTIONS CUDA_ARCHITECTURES CUDA_RUNTIME_LIBRARY CUDA_STANDARD CUDA_VISIBILITY_PRESET)
    get_target_property(value pixeltrack-cuda ${property})
    set_target_properties(pixeltrack-alpaka PROPERTIES ${property} "${value}")
  endforeach()
  target_compile_options(pixeltrack-alpaka PRIVATE --extended-lambda)
else()
  find_package(OpenMP QUIET COMPONENTS CXX)
  add_library(pixeltrack-alpaka MODULE alpaka.cpp)
  target_link_libraries(pixeltrack-alpaka PRIVATE $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
endif()

pixeltrack_module(alpaka)
target_include_directories(pixeltrack-alpaka SYSTEM PRIVATE ${PIXELTRACK_ALPAKA_INCLUDE})
# alpaka would otherwise use each of these whose headers it finds.
target_compile_definitions(pixeltrack-alpaka PRIVATE ALPAKA_DISABLE_HWLOC ALPAKA_DISABLE_STD_SIMD ALPAKA_DISABLE_TBB)
