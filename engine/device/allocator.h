// A stream-ordered caching allocator, after CUB's: asking a GPU's driver for memory stalls the whole device.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>

#include "engine/device/device.h"
#include "engine/runtime/backend.h"

namespace pixeltrack {

/// The values of `runtime.allocator`.
enum class AllocatorMode : std::uint8_t { kCaching, kAsync, kPlain, kManaged };

/// Throws `Error`.
AllocatorMode parse_allocator_mode(std::string_view name);

/// Hands out one kind of memory of one device, so no block ever meets another device's marker. Any thread may call it.
///
/// A block that is given back may still be in use by its queue. The same queue may have it again at once, because it
/// works in order. Another queue, and the host in the case of pinned memory, get it only once that work is done.
class Allocator {
  struct Release {
    Allocator* allocator;
    Queue* queue;
    std::size_t bytes;
    bool worth_caching;
    void operator()(std::byte* memory) const noexcept { allocator->release(memory, *this); }
  };

 public:
  /// Must not outlive its queue or its allocator.
  using Block = std::unique_ptr<std::byte, Release>;

  /// It keeps at most `cache_bytes` that are not in use. Pinned memory is cached in every mode but `kPlain`.
  Allocator(Device& device, bool pinned, AllocatorMode mode, std::size_t cache_bytes);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  /// For work on `queue`. If memory runs out it frees the cache and tries again, and then throws `std::bad_alloc`.
  Block allocate(std::size_t bytes, Queue& queue);

  /// The block will go back to the runtime, not to the cache.
  static void keep_out_of_cache(Block& block) { block.get_deleter().worth_caching = false; }

  MemoryUse use() const;

  /// Four to each power of two, so that under a fifth of a block is waste.
  static std::size_t bin_size(std::size_t bytes);

 private:
  struct Cached {
    std::byte* memory;
    std::size_t bytes;
    const Queue* queue;
    std::unique_ptr<Marker> last_use;
  };

  std::byte* take_cached(std::size_t bytes, const Queue& queue);
  void release(std::byte* memory, const Release& block) noexcept;
  /// Frees the blocks that have lain longest.
  void shrink_cache(std::size_t bytes) noexcept;

  Device& device_;
  const MemoryKind kind_;
  const bool in_order_;
  const std::size_t cache_bytes_;

  mutable std::mutex mutex_;
  std::list<Cached> cache_;  ///< the latest first
  MemoryUse use_;
};

}  // namespace pixeltrack
