find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
set_directory_properties(PROPERTIES LABELS interpreter)

pixeltrack_interpreted_objects(toy_kernels toy_kernels.cu)
pixeltrack_tests(interpreter
  SOURCES opcodes_test.cpp planted_faults_test.cpp programs_test.cpp rules_test.cpp runtime_test.cpp snippet.cpp
          ${PROJECT_SOURCE_DIR}/tests/service/fixtures.cpp
  USES interpreted_kernels toy_kernels
  PROGRAMS client server sim standalone)
add_dependencies(interpreter_tests gpu_model interpreted_cuda)

add_test(NAME Conformance.cuda_interpreted COMMAND conformance_tests --gtest_filter=*/cuda)
set_tests_properties(Conformance.cuda_interpreted PROPERTIES
  ENVIRONMENT PIXELTRACK_MODULE_PATH=$<TARGET_FILE_DIR:interpreted_cuda> TIMEOUT 1800 COST 100
  FAIL_REGULAR_EXPRESSION "this back end is unavailable here; 0 tests from")
