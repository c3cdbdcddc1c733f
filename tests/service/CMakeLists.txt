pixeltrack_tests(service
  SOURCES api_test.cpp backends_test.cpp calls_test.cpp fixtures.cpp messages_test.cpp server_test.cpp
  USES pixeltrack_backends pixeltrack_client pixeltrack_server
  PROGRAMS client server sim standalone)
add_dependencies(service_tests pixeltrack_modules)
