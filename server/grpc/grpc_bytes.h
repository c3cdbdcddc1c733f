// Converts between gRPC's buffers and the codecs' bytes, without copying them.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include <optional>
#include <vector>

#include "server/codec.h"

namespace pixeltrack {

/// Moves the message out of `buffer`. A compressed message is inflated here, and only until it is known to exceed
/// `max_bytes`, whereas gRPC would inflate all of it. Returns nothing if the compressed data is corrupt.
std::optional<Message> take_message(grpc::ByteBuffer& buffer, std::size_t max_bytes);

/// Parses the request of a call that carries no event. Returns false if it is over `max_bytes`, or does not parse.
bool parse_query(grpc::ByteBuffer buffer, std::size_t max_bytes, google::protobuf::Message& query);

/// The reply must not lie in shared memory.
grpc::ByteBuffer to_buffer(Reply reply);
/// Makes a `ReplyBatch`. Those of the replies that lie in shared memory must lie in `memory`.
grpc::ByteBuffer to_batch(std::vector<Reply> replies, Piece memory);
grpc::ByteBuffer to_buffer(const google::protobuf::Message& message);

}  // namespace pixeltrack
