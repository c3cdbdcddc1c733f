pixeltrack_tests(engine
  SOURCES build_test.cpp calibration_test.cpp cancellation_test.cpp catalogue_test.cpp classifier_file_test.cpp
          default_limits_test.cpp detector_test.cpp files_test.cpp hit_file_test.cpp physics_test.cpp presets_test.cpp
          settings_test.cpp stage_times_test.cpp standalone_test.cpp tuning_test.cpp
  USES pixeltrack pixeltrack_catalogue pixeltrack_hit_files pixeltrack_reference pixeltrack_tuning
  PROGRAMS sim standalone)
set_source_files_properties(build_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "PIXELTRACK_CMAKE=\"${CMAKE_COMMAND}\";PIXELTRACK_GENERATOR=\"${CMAKE_GENERATOR}\"")

pixeltrack_tests(library SOURCES library_test.cpp USES pixeltrack)

# A program of its own, because it replaces operator new.
pixeltrack_tests(memory SOURCES memory_test.cpp)
