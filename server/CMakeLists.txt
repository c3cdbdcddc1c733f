find_package(civetweb CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

set(with_grpc_headers
  grpc/call.cpp grpc/calls.cpp grpc/credentials.cpp grpc/grpc_bytes.cpp grpc/grpc_server.cpp grpc/kserve_service.cpp
  grpc/monitoring_service.cpp)
pixeltrack_library(server
  SOURCES access.cpp address.cpp batch.cpp detector_metrics.cpp dispatcher.cpp http_server.cpp life_cycle.cpp log.cpp
          metrics.cpp native_codec.cpp reload.cpp self_check.cpp shared_memory.cpp signals.cpp grpc/grpc_library.cpp
          grpc/listener.cpp ${with_grpc_headers}
  USES pixeltrack_api pixeltrack_backends pixeltrack_catalogue pixeltrack_inference_api pixeltrack_kserve
       pixeltrack_monitoring_api civetweb::civetweb gRPC::grpc++_reflection OpenSSL::SSL prometheus-cpp::core spdlog::spdlog ZLIB::ZLIB)
# Most of the time to compile goes to gRPC's C++ headers, so the sources that include them are compiled as one.
set_target_properties(pixeltrack_server PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${with_grpc_headers} PROPERTIES UNITY_GROUP grpc)

pixeltrack_program(server SOURCES main.cpp USES pixeltrack_server pixeltrack_backends pixeltrack_program)

add_subdirectory(kserve)
