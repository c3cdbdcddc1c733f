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
      cache_bytes_(mode == AllocatorMode::kPlain || in_order_ ? 0 : cache_bytes),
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
  Block block = take_cached(bytes, queue);
  return block ? std::move(block) : ask_runtime(bytes, queue, true);
}

Allocator::Block Allocator::allocate_uncached(std::size_t bytes, Queue& queue) {
  return ask_runtime(bytes, queue, false);
}

Allocator::Block Allocator::take_cached(std::size_t bytes, Queue& queue) {
  const std::lock_guard lock(mutex_);
  auto best = cache_.end();
  for (auto block = cache_.begin(); block != cache_.end(); ++block) {
    if (block->bytes < bytes || (best != cache_.end() && block->bytes >= best->bytes)) continue;
    const bool follows_in_order = block->queue == &queue && kind_ != MemoryKind::kPinned;
    if (follows_in_order || !block->last_use || block->last_use->is_done()) best = block;
  }
  if (best == cache_.end()) return {nullptr, {}};
  Block taken = {best->memory, {this, &queue, best->bytes, Source::kCache}};
  ++use_.hits;
  use_.live_bytes += static_cast<std::int64_t>(best->bytes);
  use_.cached_bytes -= static_cast<std::int64_t>(best->bytes);
  cache_.erase(best);
  return taken;
}

Allocator::Block Allocator::ask_runtime(std::size_t bytes, Queue& queue, bool cached) {
  std::unique_lock lock(mutex_);
  ++use_.misses;
  for (bool retried = false;; retried = true) {
    // Rounding up serves only to let the cache reuse a block.
    const std::size_t size = !cached ? bytes : bytes <= reserved_size_ ? reserved_size_ : bin_size(bytes);
    const Source source = source_of(size, cached);
    lock.unlock();
    void* const memory = source == Source::kOrderedPool ? queue.allocate_in_order(size) : device_.allocate(kind_, size);
    if (memory == nullptr && retried) throw std::bad_alloc();
    if (memory == nullptr) {
      queue.wait();
      shrink_cache(0);
    }
    lock.lock();
    if (memory != nullptr) {
      use_.live_bytes += static_cast<std::int64_t>(size);
      return {static_cast<std::byte*>(memory), {this, &queue, size, source}};
    }
    reserved_size_ = 0;
  }
}

Allocator::Source Allocator::source_of(std::size_t bytes, bool cached) const {
  if (in_order_) return Source::kOrderedPool;
  // A block that the cache has no room for would be freed after use, or push out a reserved block. Either stalls every
  // stream, which the runtime's stream-ordered pool does not.
  const bool overflows = reserved_size_ > 0 && use_.live_bytes + use_.cached_bytes + bytes > cache_bytes_;
  if (overflows && kind_ == MemoryKind::kDevice && device_.has_ordered_memory()) return Source::kOrderedPool;
  return cached ? Source::kCache : Source::kRuntime;
}

void Allocator::reserve(std::size_t bytes, int count) {
  // Other streams wait meanwhile, lest they find the cache empty and ask for blocks of their own.
  const std::lock_guard lock(mutex_);
  cache_.remove_if([&](const Cached& block) {
    if (block.bytes >= bytes) return false;
    use_.cached_bytes -= static_cast<std::int64_t>(block.bytes);
    give_to_runtime(block);
    return true;
  });
  reserved_size_ = 0;
  while (std::ssize(cache_) < count) {
    ++use_.misses;
    void* const memory = device_.allocate(kind_, bytes);
    if (memory == nullptr) return;
    cache_.push_front({static_cast<std::byte*>(memory), bytes, nullptr, nullptr});
    use_.cached_bytes += static_cast<std::int64_t>(bytes);
  }
  reserved_size_ = bytes;
}

void Allocator::release(std::byte* memory, const Release& block) noexcept {
  Cached unused = {memory, block.bytes, block.queue, nullptr};
  bool keep = block.source == Source::kCache;
  try {
    if (block.source != Source::kOrderedPool && !block.is_idle) unused.last_use = block.queue->mark();
  } catch (const std::exception&) {
    // The runtime has failed, and runs nothing any more. Its next call reports that.
    keep = false;
  }
  std::unique_lock lock(mutex_);
  use_.live_bytes -= static_cast<std::int64_t>(block.bytes);
  // A block that is larger than the whole cache does not push the others out.
  if (keep && block.bytes >= reserved_size_ && block.bytes <= cache_bytes_) {
    cache_.push_front(std::move(unused));
    use_.cached_bytes += static_cast<std::int64_t>(block.bytes);
    lock.unlock();
    return shrink_cache(cache_bytes_);
  }
  lock.unlock();
  block.source == Source::kOrderedPool ? block.queue->free_in_order(memory) : give_to_runtime(unused);
}

void Allocator::give_to_runtime(const Cached& block) noexcept {
  try {
    if (block.last_use) block.last_use->wait();
  } catch (const std::exception&) {
    // The runtime has failed, and its next call will report that.
  }
  device_.free(kind_, block.memory);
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
  for (const Cached& block : evicted) give_to_runtime(block);
}

MemoryUse Allocator::use() const {
  const std::lock_guard lock(mutex_);
  return use_;
}

}  // namespace pixeltrack
