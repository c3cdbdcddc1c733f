pixeltrack_library(checked SOURCES checked_device.cpp shuffled_kernels.cpp threaded_kernels.cpp)
