# libstdc++ runs its parallel algorithms on TBB.
find_package(TBB CONFIG REQUIRED)

add_library(pixeltrack-stdpar MODULE stdpar.cpp)
pixeltrack_module(stdpar)
target_link_libraries(pixeltrack-stdpar PRIVATE TBB::tbb)
