# Debian's Protobuf has no CONFIG package, and gRPC's needs it found first.
find_package(Protobuf REQUIRED GLOBAL)
find_package(absl CONFIG REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)
find_package(fmt CONFIG REQUIRED)

set(api pixeltrack/v1/reconstruction)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/${api})
add_custom_command(
  OUTPUT ${generated}.pb.h ${generated}.pb.cc ${generated}.grpc.pb.h ${generated}.grpc.pb.cc
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
          --grpc_out=${CMAKE_CURRENT_BINARY_DIR} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          ${api}.proto
  DEPENDS ${api}.proto)

pixeltrack_library(messages
  SOURCES messages.cpp ${generated}.pb.cc
  USES pixeltrack_model fmt::fmt protobuf::libprotobuf)
target_include_directories(pixeltrack_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

pixeltrack_library(api SOURCES ${generated}.grpc.pb.cc USES pixeltrack_messages gRPC::grpc++ absl::synchronization)

install(FILES ${api}.proto DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/pixeltrack/v1)
