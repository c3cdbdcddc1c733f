pixeltrack_tests(conformance
  SOURCES events_test.cpp every_backend.cpp stages_test.cpp unpack_test.cpp
  USES pixeltrack_reference)
