pixeltrack_tests(data
  SOURCES building_blocks_test.cpp momentum_range_test.cpp physics_test.cpp programs_test.cpp symmetry_test.cpp
          trigger_test.cpp
  USES pixeltrack_simulation pixeltrack_backends
  PROGRAMS sim)
