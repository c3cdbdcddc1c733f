// Turns a `RequestBatch` into the requests of its events, wherever those lie. It knows nothing of gRPC.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "server/codec.h"

namespace pixeltrack {

/// A client's shared memory, as one call knows it.
struct MemoryView {
  std::span<std::byte> bytes;
  std::shared_ptr<const void> owner;  ///< null if there is no such memory
};

/// The requests share the owner of `batch`, or else that of the memory. Throws `Error` if the batch does not parse, has
/// too many events, or names memory that it may not use. `find_memory` is called with the batch's key, if it needs one.
std::vector<Message> requests_of(const Message& batch, const std::function<MemoryView(std::uint64_t)>& find_memory);

}  // namespace pixeltrack
