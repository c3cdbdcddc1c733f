pixeltrack_tests(monitor SOURCES monitor_test.cpp USES pixeltrack_monitor)
