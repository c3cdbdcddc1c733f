#include "proto/batches.h"

#include <string>

#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/wire.h"

namespace pixeltrack {
namespace {

static_assert(v1::RequestBatch::kRequestsFieldNumber == kBatchEventsField &&
              v1::ReplyBatch::kRepliesFieldNumber == kBatchEventsField);

/// A `SharedRequest` takes at most 50 bytes.
constexpr std::size_t kMaxOtherBatchBytes = 64 * kMaxBatchEvents;

template <class Batch>
std::vector<PieceReader> split(const FieldPicker& picker, PieceReader batch, Batch& rest) {
  std::vector<PieceReader> events;
  const auto expect_room_for = [&](std::size_t more) {
    if (events.size() + more <= kMaxBatchEvents) return;
    throw Error(fmt::format("the batch has more than {} events", kMaxBatchEvents));
  };
  std::string others;
  picker.pick(batch, kBatchEventsField, others, [&](PieceReader event) {
    expect_room_for(1);
    events.push_back(event);
  });
  picker.expect_to_parse(rest.ParseFromString(others));
  expect_room_for(rest.shared_size());
  return events;
}

}  // namespace

std::vector<PieceReader> split_batch(PieceReader batch, v1::RequestBatch& rest) {
  return split({"a pixeltrack.v1.RequestBatch", "its requests", kMaxOtherBatchBytes, "batch"}, batch, rest);
}

std::vector<PieceReader> split_batch(PieceReader batch, v1::ReplyBatch& rest) {
  return split({"a pixeltrack.v1.ReplyBatch", "its replies", kMaxOtherBatchBytes, "batch"}, batch, rest);
}

std::span<std::byte> find_part(const v1::SharedBytes& part, std::span<std::byte> memory) {
  if (part.offset() > memory.size() || part.size() > memory.size() - part.offset()) {
    throw Error(fmt::format("the batch names {} bytes at offset {}, but the shared memory has {}", part.size(),
                            part.offset(), memory.size()));
  }
  return memory.subspan(part.offset(), part.size());
}

void name_part(Piece bytes, Piece memory, v1::SharedBytes& part) {
  PIXELTRACK_ASSERT(bytes.data() >= memory.data() && bytes.data() + bytes.size() <= memory.data() + memory.size());
  part.set_offset(bytes.data() - memory.data());
  part.set_size(bytes.size());
}

}  // namespace pixeltrack
