pixeltrack_tests(service
  SOURCES access_test.cpp api_test.cpp backends_test.cpp batches_test.cpp calls_test.cpp codec_test.cpp columns_test.cpp
          conditions_test.cpp fixtures.cpp unix_socket_test.cpp
          life_cycle_test.cpp messages_test.cpp overload_test.cpp server_test.cpp shortages_test.cpp stalls_test.cpp
  USES pixeltrack_backends pixeltrack_server
  PROGRAMS client server sim standalone)
add_dependencies(service_tests pixeltrack_modules)
