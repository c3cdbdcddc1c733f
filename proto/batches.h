// Takes the messages of ReconstructBatches apart, without copying the events in them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "proto/pieces.h"

namespace pixeltrack {
namespace v1 {
class ReplyBatch;
class RequestBatch;
class SharedBytes;
}  // namespace v1

inline constexpr std::size_t kMaxBatchEvents = 256;
/// A batch of several events stays within this size. More would save little, and it is well below the 4 MiB that gRPC's
/// clients accept by default.
inline constexpr std::size_t kMaxBatchBytes = 2 << 20;
/// The number of the field that holds the events, in both kinds of batch.
inline constexpr int kBatchEventsField = 1;

/// These return the serialised requests or replies in `batch`, and parse its other fields into `rest`. They throw
/// `Error` if it does not parse, or has too many events.
std::vector<PieceReader> split_batch(PieceReader batch, v1::RequestBatch& rest);
std::vector<PieceReader> split_batch(PieceReader batch, v1::ReplyBatch& rest);

/// The bytes of `memory` that `part` names. Throws `Error` if any of them lies outside.
std::span<std::byte> find_part(const v1::SharedBytes& part, std::span<std::byte> memory);
/// The reverse. `bytes` must lie within `memory`.
void name_part(Piece bytes, Piece memory, v1::SharedBytes& part);

}  // namespace pixeltrack
