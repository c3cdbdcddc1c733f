# gRPC's package needs Protobuf found first. Debian's has no CONFIG package, and a newer gRPC takes no other kind.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED GLOBAL)
endif()
find_package(absl CONFIG REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)
find_package(fmt CONFIG REQUIRED)

# Generates code from PATH.proto, and installs that file in include/FOLDER. Sets `generated` to the code's path, without
# its endings.
function(pixeltrack_proto path folder)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${path})
  set(generated ${generated} PARENT_SCOPE)
  add_custom_command(
    OUTPUT ${generated}.pb.h ${generated}.pb.cc ${generated}.grpc.pb.h ${generated}.grpc.pb.cc
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
            --grpc_out=${CMAKE_CURRENT_BINARY_DIR} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${path}.proto
    DEPENDS ${path}.proto)
  install(FILES ${path}.proto DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
endfunction()

pixeltrack_proto(pixeltrack/v1/reconstruction pixeltrack/v1)
pixeltrack_library(messages
  SOURCES batches.cpp confirmation.cpp local_socket.cpp messages.cpp ${generated}.pb.cc
  USES pixeltrack_model fmt::fmt protobuf::libprotobuf)
target_include_directories(pixeltrack_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
pixeltrack_library(api SOURCES ${generated}.grpc.pb.cc USES pixeltrack_messages gRPC::grpc++ absl::synchronization)

pixeltrack_proto(pixeltrack/v1/monitoring pixeltrack/v1)
pixeltrack_library(monitoring_api SOURCES ${generated}.pb.cc ${generated}.grpc.pb.cc USES pixeltrack_api)

# Kept out of the client library: a program that also links Triton's client would have these names twice.
pixeltrack_proto(inference/inference pixeltrack/inference)
pixeltrack_library(inference_messages SOURCES ${generated}.pb.cc USES pixeltrack_messages)
pixeltrack_library(inference_api SOURCES ${generated}.grpc.pb.cc USES pixeltrack_inference_messages gRPC::grpc++)

# Optimising generated code under the sanitizers takes minutes.
if(PIXELTRACK_SANITIZE)
  foreach(name api monitoring_api inference_messages inference_api)
    target_compile_options(pixeltrack_${name} PRIVATE -O0)
  endforeach()
endif()
