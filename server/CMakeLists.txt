find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

pixeltrack_library(server
  SOURCES address.cpp calls.cpp dispatcher.cpp grpc_server.cpp metrics.cpp
  USES pixeltrack_api pixeltrack_io pixeltrack_runtime gRPC::grpc++_reflection prometheus-cpp::pull spdlog::spdlog)

pixeltrack_program(server SOURCES main.cpp USES pixeltrack_server pixeltrack_backends pixeltrack_program)

add_subdirectory(conditions)
add_subdirectory(standalone)
