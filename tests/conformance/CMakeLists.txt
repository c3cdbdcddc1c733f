pixeltrack_tests(conformance BY_HAND
  SOURCES clean_test.cpp crowds_test.cpp events_test.cpp every_backend.cpp expectations.cpp failing_detector_test.cpp
          hit_input_test.cpp long_tracks_test.cpp products_test.cpp run3_test.cpp shortcuts_test.cpp stages_test.cpp
          unpack_test.cpp
  USES pixeltrack_reference)
add_dependencies(conformance_tests pixeltrack_modules)

# One process for each back end, since some runtimes take seconds to start.
foreach(backend cpu cuda hip alpaka kokkos sycl stdpar checked)
  add_test(NAME Conformance.${backend} COMMAND conformance_tests --gtest_filter=*/${backend}*)
  set_tests_properties(Conformance.${backend} PROPERTIES
    TIMEOUT 1800 SKIP_REGULAR_EXPRESSION "this back end is unavailable here" FAIL_REGULAR_EXPRESSION " 0 tests from")
endforeach()
