#include "client/shared_memory.h"

#include <algorithm>
#include <utility>

namespace pixeltrack::client {

SharedMemory::SharedMemory(Socket connection, const MemoryOffer& offer)
    : connection_(std::move(connection)),
      key_(offer.key),
      mapping_(offer.file.descriptor()),
      gaps_({{bytes().size(), 0}}) {}

Buffer SharedMemory::allocate(std::size_t size) {
  // Whole pages keep the gaps few, and no two buffers share a cache line.
  constexpr std::size_t kPage = 4096;
  const std::size_t taken = (size / kPage + 1) * kPage;
  std::unique_lock lock(mutex_);
  const auto gap = std::ranges::find_if(gaps_, [&](const auto& entry) { return entry.first - entry.second >= taken; });
  if (gap == gaps_.end()) return {};
  const std::size_t offset = std::exchange(gap->second, gap->second + taken);
  if (gap->second == gap->first) gaps_.erase(gap);
  lock.unlock();
  const auto give_back = [self = shared_from_this(), offset, taken](void* /*start*/) { self->free(offset, taken); };
  return {bytes().subspan(offset, size), {bytes().data() + offset, give_back}, this};
}

void SharedMemory::free(std::size_t offset, std::size_t size) {
  const std::lock_guard lock(mutex_);
  std::size_t start = offset;
  if (const auto before = gaps_.extract(offset)) start = before.mapped();
  const auto after = gaps_.upper_bound(offset);
  if (after != gaps_.end() && after->second == offset + size) {
    after->second = start;
  } else {
    gaps_.emplace(offset + size, start);
  }
}

}  // namespace pixeltrack::client
