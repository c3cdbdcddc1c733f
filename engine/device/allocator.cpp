#include "engine/device/allocator.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <new>

#include "pixeltrack/error.h"

namespace pixeltrack {

AllocatorMode parse_allocator_mode(std::string_view name) {
  if (name == "caching") return AllocatorMode::kCaching;
  if (name == "async") return AllocatorMode::kAsync;
  if (name == "plain") return AllocatorMode::kPlain;
  if (name == "managed") return AllocatorMode::kManaged;
  throw Error(fmt::format("`runtime.allocator` is `{}`, but must be caching, async, plain or managed.", name));
}

Allocator::Allocator(Device& device, bool pinned, AllocatorMode mode, std::size_t cache_bytes)
    : device_(device),
      kind_(pinned                            ? MemoryKind::kPinned
            : mode == AllocatorMode::kManaged ? MemoryKind::kManaged
                                              : MemoryKind::kDevice),
      in_order_(!pinned && mode == AllocatorMode::kAsync),
      cache_bytes_(mode == AllocatorMode::kPlain ? 0 : cache_bytes),
      use_{.kind = pinned ? "pinned" : "device"} {}

Allocator::~Allocator() {
  shrink_cache(0);
}

std::size_t Allocator::bin_size(std::size_t bytes) {
  constexpr std::size_t kSmallest = 4096;
  if (bytes <= kSmallest) return kSmallest;
  const std::size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

Allocator::Block Allocator::allocate(std::size_t bytes, Queue& queue) {
  bytes = bin_size(bytes);
  std::byte* memory = take_cached(bytes, queue);
  const bool hit = memory != nullptr;
  for (int attempt = 0; attempt < 2 && memory == nullptr; ++attempt) {
    if (attempt > 0) {
      queue.wait();
      shrink_cache(0);
    }
    memory = static_cast<std::byte*>(in_order_ ? queue.allocate_in_order(bytes) : device_.allocate(kind_, bytes));
  }
  const std::lock_guard lock(mutex_);
  ++(hit ? use_.hits : use_.misses);
  if (memory == nullptr) throw std::bad_alloc();
  use_.live_bytes += static_cast<std::int64_t>(bytes);
  return {memory, {this, &queue, bytes, true}};
}

std::byte* Allocator::take_cached(std::size_t bytes, const Queue& queue) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(cache_.begin(), cache_.end(), [&](const Cached& block) {
    if (block.bytes != bytes) return false;
    return (block.queue == &queue && kind_ != MemoryKind::kPinned) || !block.last_use || block.last_use->is_done();
  });
  if (found == cache_.end()) return nullptr;
  std::byte* const memory = found->memory;
  cache_.erase(found);
  use_.cached_bytes -= static_cast<std::int64_t>(bytes);
  return memory;
}

void Allocator::release(std::byte* memory, const Release& block) noexcept {
  const std::size_t bytes = block.bytes;
  Queue& queue = *block.queue;
  {
    const std::lock_guard lock(mutex_);
    use_.live_bytes -= static_cast<std::int64_t>(bytes);
  }
  if (in_order_) return queue.free_in_order(memory);
  try {
    std::unique_ptr<Marker> last_use = queue.mark();
    // One that is larger than the whole cache does not push the others out.
    if (!block.worth_caching || bytes > cache_bytes_) {
      if (last_use) last_use->wait();
      return device_.free(kind_, memory);
    }
    const std::lock_guard lock(mutex_);
    cache_.push_front({memory, bytes, &queue, std::move(last_use)});
    use_.cached_bytes += static_cast<std::int64_t>(bytes);
  } catch (const std::exception&) {
    // The runtime has failed, and runs nothing any more. Its next call reports that.
    device_.free(kind_, memory);
  }
  shrink_cache(cache_bytes_);
}

void Allocator::shrink_cache(std::size_t bytes) noexcept {
  std::list<Cached> evicted;
  {
    const std::lock_guard lock(mutex_);
    while (use_.cached_bytes > static_cast<std::int64_t>(bytes)) {
      use_.cached_bytes -= static_cast<std::int64_t>(cache_.back().bytes);
      evicted.splice(evicted.end(), cache_, std::prev(cache_.end()));
    }
  }
  for (const Cached& block : evicted) {
    try {
      if (block.last_use) block.last_use->wait();
    } catch (const std::exception&) {
      // As in `release`.
    }
    device_.free(kind_, block.memory);
  }
}

MemoryUse Allocator::use() const {
  const std::lock_guard lock(mutex_);
  return use_;
}

}  // namespace pixeltrack
