pixeltrack_library(checked SOURCES checked_device.cpp shuffled_kernels.cpp threaded_kernels.cpp)
# The sources stay apart, since the TSan test replaces the threaded kernels with a copy of its own.
set_target_properties(pixeltrack_checked PROPERTIES UNITY_BUILD OFF)
target_compile_options(pixeltrack_checked PRIVATE ${PIXELTRACK_LIGHTER_CHECKS})
