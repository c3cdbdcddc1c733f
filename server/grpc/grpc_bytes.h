// Between gRPC's buffers and the codecs' bytes, without copies.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include <optional>

#include "server/codec.h"

namespace pixeltrack {

/// Empties `buffer`. A compressed message is inflated, but only until it is known to exceed `max_bytes`; gRPC would
/// inflate all of it. Nothing if it does not inflate.
std::optional<Message> take_message(grpc::ByteBuffer& buffer, std::size_t max_bytes);

grpc::ByteBuffer to_buffer(Reply reply);
grpc::ByteBuffer to_buffer(const google::protobuf::Message& message);

}  // namespace pixeltrack
