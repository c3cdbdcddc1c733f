#include "server/grpc/grpc_bytes.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <type_traits>

#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/batches.h"
#include "proto/wire.h"

namespace pixeltrack {
namespace {

/// `grpc::ByteBuffer` hides whether its message is compressed, but the C struct inside it tells. gRPC promises that the
/// class is nothing but a pointer to that struct.
const grpc_byte_buffer& core_of(const grpc::ByteBuffer& buffer) {
  static_assert(std::is_standard_layout_v<grpc::ByteBuffer> && sizeof(buffer) == sizeof(void*));
  return **reinterpret_cast<grpc_byte_buffer* const*>(&buffer);
}

std::optional<Message> inflated(PieceReader input, std::size_t max_bytes) {
  constexpr std::size_t kBlockBytes = 64 << 10;
  constexpr int kGzipOrZlib = 32 + MAX_WBITS;
  z_stream stream = {};
  if (inflateInit2(&stream, kGzipOrZlib) != Z_OK) return std::nullopt;
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, &inflateEnd);
  const auto blocks = std::make_shared<Copies>();
  int outcome = Z_OK;
  while (outcome == Z_OK && stream.total_out <= max_bytes) {
    if (stream.avail_in == 0 && input.left() > 0) {
      const Piece run = input.next(input.left());
      stream.next_in = reinterpret_cast<const Bytef*>(run.data());
      stream.avail_in = run.size();
    }
    if (stream.avail_out == 0) {
      stream.next_out = reinterpret_cast<Bytef*>(blocks->emplace_back(kBlockBytes).data());
      stream.avail_out = kBlockBytes;
    }
    outcome = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = outcome == Z_STREAM_END && stream.avail_in == 0 && input.left() == 0;
  if (!whole && stream.total_out <= max_bytes) return std::nullopt;
  blocks->back().resize(kBlockBytes - stream.avail_out);
  return Message{{blocks->begin(), blocks->end()}, blocks};
}

grpc::Slice to_slice(Reply reply) {
  return {reply.owned.release(), reply.bytes.size(), [](void* bytes) { delete[] static_cast<std::byte*>(bytes); }};
}

}  // namespace

std::optional<Message> take_message(grpc::ByteBuffer& buffer, std::size_t max_bytes) {
  const auto owner = std::make_shared<grpc::ByteBuffer>();
  owner->Swap(&buffer);
  const auto& raw = core_of(*owner).data.raw;
  Message message = {{}, owner};
  message.pieces.reserve(raw.slice_buffer.count);
  for (const grpc_slice& slice : std::span(raw.slice_buffer.slices, raw.slice_buffer.count)) {
    message.pieces.push_back(std::as_bytes(std::span(GRPC_SLICE_START_PTR(slice), GRPC_SLICE_LENGTH(slice))));
  }
  if (raw.compression == GRPC_COMPRESS_NONE || owner->Length() == 0) return message;
  return inflated(PieceReader(message.pieces), max_bytes);
}

bool parse_query(grpc::ByteBuffer buffer, std::size_t max_bytes, google::protobuf::Message& query) {
  if (!buffer.Valid()) return false;
  const std::optional<Message> message = take_message(buffer, max_bytes);
  if (!message || message->size() > max_bytes) return false;
  Copies copies;
  const Piece bytes = PieceReader(message->pieces).view(message->size(), copies);
  return query.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

grpc::ByteBuffer to_buffer(Reply reply) {
  const grpc::Slice slice = to_slice(std::move(reply));
  return {&slice, 1};
}

grpc::ByteBuffer to_batch(std::vector<Reply> replies, Piece memory) {
  std::vector<grpc::Slice> slices;
  v1::ReplyBatch rest;
  for (Reply& reply : replies) {
    if (reply.is_shared()) {
      name_part(reply.bytes, memory, *rest.add_shared());
      continue;
    }
    std::array<std::byte, kMaxFieldStartBytes> start;
    slices.emplace_back(start.data(), start_field(kBatchEventsField, reply.bytes.size(), start.data()) - start.data());
    slices.push_back(to_slice(std::move(reply)));
  }
  slices.emplace_back(rest.SerializeAsString());
  return {slices.data(), slices.size()};
}

grpc::ByteBuffer to_buffer(const google::protobuf::Message& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

}  // namespace pixeltrack
