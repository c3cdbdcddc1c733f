pixeltrack_tests(client
  SOURCES access_test.cpp batching_test.cpp failover_test.cpp frd_test.cpp hits_test.cpp library_test.cpp
          mock_server.cpp program_test.cpp
          provenance_test.cpp proxy.cpp recovery_test.cpp status_test.cpp ../service/fixtures.cpp
  USES pixeltrack_client
  PROGRAMS client server sim standalone)
add_dependencies(client_tests pixeltrack_client_shared pixeltrack)
target_compile_definitions(client_tests PRIVATE
  PIXELTRACK_CMAKE="${CMAKE_COMMAND}" PIXELTRACK_GENERATOR="${CMAKE_GENERATOR}")
