// Requests and replies as protobuf's own classes hold them, which tests can inspect and spoil. Each function passes
// through the bytes that the server and the client write and read.
#pragma once

#include <string>

#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/messages.h"

namespace pixeltrack {

/// Has protobuf parse the `size` bytes that `write` gives into `message`, on top of what that holds.
template <class Message, class Write>
void merge_written(std::size_t size, Write write, Message& message) {
  std::string bytes(size, '\0');
  auto* const start = reinterpret_cast<std::byte*>(bytes.data());
  if (write(start) != start + size || !message.MergeFromString(bytes)) throw Error("the bytes are not as announced");
}

inline void encode_request(const EventLabel& label, const Event& event, v1::ReconstructRequest& request) {
  encode_head(label, event, request);
  request.clear_fragments();
  merge_written(
      input_bytes(event), [&](std::byte* out) { return write_input(event, out); }, request);
}

inline void encode_reply(std::uint64_t id, const Result& result, v1::ReconstructReply& reply) {
  encode_head(id, result, reply);
  std::string bytes;
  write_tables(result, {}, [&](std::size_t size) {
    bytes.resize(size);
    return reinterpret_cast<std::byte*>(bytes.data());
  });
  if (!reply.MergeFromString(bytes)) throw Error("the tables do not parse");
}

inline void decode_reply(const v1::ReconstructReply& reply, Result& result) {
  const std::string bytes = reply.SerializeAsString();
  const Piece whole = std::as_bytes(std::span(bytes));
  v1::ReconstructReply head;
  read_head(PieceReader({&whole, 1}), head);
  decode_reply(head, PieceReader({&whole, 1}), result);
}

}  // namespace pixeltrack
