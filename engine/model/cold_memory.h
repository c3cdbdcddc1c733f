// Moves bytes that are not in the processor's caches. A server that feeds a GPU has hundreds of events in flight, far
// more than the caches hold, so most of its time goes to waiting for memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace pixeltrack {

inline constexpr std::size_t kCacheLineBytes = 64;

/// Starts to load a line into the cache of this `Level`. That never faults, so the line may lie outside any array.
template <int Level = 2>
[[gnu::always_inline]] inline void prefetch_at(const void* base, std::size_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset), 0, 4 - Level);
  asm volatile("");  // or g++ removes a loop of these, as one without any effect
}

/// Copies to memory that a device, another process or the kernel reads next. Its non-temporal stores bypass the caches,
/// and so save reading each line before it is overwritten. Other threads see the copies once this object is gone.
class StreamingCopier {
 public:
  StreamingCopier() = default;
  StreamingCopier(const StreamingCopier&) = delete;
  StreamingCopier& operator=(const StreamingCopier&) = delete;
  ~StreamingCopier();

  /// Returns the place after the copy.
  std::byte* copy(std::span<const std::byte> from, std::byte* to);
};

}  // namespace pixeltrack
