find_package(civetweb CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

pixeltrack_library(server
  SOURCES access.cpp address.cpp call.cpp calls.cpp dispatcher.cpp grpc_bytes.cpp grpc_server.cpp http_server.cpp
          kserve/service.cpp life_cycle.cpp listener.cpp log.cpp metrics.cpp native_codec.cpp signals.cpp
  USES pixeltrack_api pixeltrack_conditions pixeltrack_inference_api pixeltrack_kserve civetweb::civetweb
       gRPC::grpc++_reflection OpenSSL::SSL prometheus-cpp::core spdlog::spdlog ZLIB::ZLIB)
# Most of the time to compile goes to gRPC's headers.
set_target_properties(pixeltrack_server PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(access.cpp call.cpp calls.cpp grpc_bytes.cpp grpc_server.cpp kserve/service.cpp
                            PROPERTIES UNITY_GROUP grpc)

pixeltrack_program(server SOURCES main.cpp USES pixeltrack_server pixeltrack_backends pixeltrack_program)

add_subdirectory(conditions)
add_subdirectory(kserve)
add_subdirectory(standalone)
