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
  /// Where a block goes back to.
  enum class Source : std::uint8_t { kCache, kRuntime, kOrderedPool };

  struct Release {
    Allocator* allocator;
    Queue* queue;
    std::size_t bytes;
    Source source;
    bool is_idle = false;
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

  /// Gives the smallest cached block that is large enough, for work on `queue`. If memory runs out it frees the
  /// cache and tries again, and then throws `std::bad_alloc`.
  Block allocate(std::size_t bytes, Queue& queue);

  /// Like `allocate`, but the block comes from the runtime and goes back to it, whatever the cache holds.
  Block allocate_uncached(std::size_t bytes, Queue& queue);

  /// Says that the queue has finished all work on the block, so that anyone may have it as soon as it is given back.
  static void mark_idle(Block& block) { block.get_deleter().is_idle = true; }

  /// A block's real size, which is at least what was asked for.
  static std::size_t size_of(const Block& block) { return block.get_deleter().bytes; }

  /// Fills the cache with `count` blocks of `bytes`, as far as memory allows, and keeps no smaller block from then on.
  void reserve(std::size_t bytes, int count);

  /// The most unused bytes that it keeps.
  std::size_t cache_bytes() const { return cache_bytes_; }

  MemoryUse use() const;

  /// Rounds a size up to one of four steps between two powers of two, so that under a fifth of a block is waste.
  static std::size_t bin_size(std::size_t bytes);

 private:
  struct Cached {
    std::byte* memory;
    std::size_t bytes;
    const Queue* queue;
    std::unique_ptr<Marker> last_use;
  };

  Block take_cached(std::size_t bytes, Queue& queue);
  Block ask_runtime(std::size_t bytes, Queue& queue, bool cached);
  Source source_of(std::size_t bytes, bool cached) const;
  void give_to_runtime(const Cached& block) noexcept;
  void release(std::byte* memory, const Release& block) noexcept;
  /// Frees the blocks that have lain longest.
  void shrink_cache(std::size_t bytes) noexcept;

  Device& device_;
  const MemoryKind kind_;
  const bool in_order_;
  const std::size_t cache_bytes_;

  mutable std::mutex mutex_;
  std::list<Cached> cache_;        ///< the latest first
  std::size_t reserved_size_ = 0;  ///< of the blocks of `reserve`, while memory suffices for them
  MemoryUse use_;
};

}  // namespace pixeltrack
