// Moves bytes that are not in the processor's caches. A server that feeds a GPU has hundreds of events in flight, far
// more than the caches hold, so most of its time goes to waiting for memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace pixeltrack {

inline constexpr std::size_t kCacheLineBytes = 64;

/// Starts to load the bytes into the second-level cache, as far as they fit there. That pays before code that goes
/// through many short columns at once, since the processor's own prefetcher does not follow those.
inline void prefetch(std::span<const std::byte> bytes) {
  constexpr std::size_t kMostBytes = 256 << 10;
  for (std::size_t i = 0; i < std::min(bytes.size(), kMostBytes); i += kCacheLineBytes) {
    __builtin_prefetch(&bytes[i], 0, 2);
    asm volatile("");  // or g++ removes the loop, as one without any effect
  }
}

/// Copies to memory that a device, another process or the kernel reads next. Its non-temporal stores bypass the caches,
/// and so save reading each line before it is overwritten. Other threads see the copies once this object is gone.
class StreamingCopier {
 public:
  StreamingCopier() = default;
  StreamingCopier(const StreamingCopier&) = delete;
  StreamingCopier& operator=(const StreamingCopier&) = delete;
#ifdef __SSE2__
  ~StreamingCopier() {
    _mm_sfence();
  }
#endif

  /// Returns the place after the copy.
  std::byte* copy(std::span<const std::byte> from, std::byte* to) {
    const std::byte* in = from.data();
    std::byte* const end = to + from.size();
#ifdef __SSE2__
    // An ordinary store would fetch its whole line, so single words at either end are streamed too.
    const auto stream_word = [&] {
      int word = 0;
      std::memcpy(&word, in, sizeof(word));
      _mm_stream_si32(reinterpret_cast<int*>(to), word);
      in += sizeof(word);
      to += sizeof(word);
    };
    while (to < end && reinterpret_cast<std::uintptr_t>(to) % sizeof(int) != 0) *to++ = *in++;
    while (end - to >= 4 && reinterpret_cast<std::uintptr_t>(to) % kCacheLineBytes != 0) stream_word();
    for (; end - to >= 64; in += kCacheLineBytes, to += kCacheLineBytes) {
      // This looks beyond `from`, where an event's next fragment usually lies. A prefetch never faults.
      constexpr std::uintptr_t kBytesAhead = 8192;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its array
      __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(in) + kBytesAhead));
#pragma GCC unroll 4
      for (int part = 0; part < 4; ++part) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to) + part,
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(in) + part));
      }
    }
    while (end - to >= 4) stream_word();
#endif
    std::copy_n(in, end - to, to);
    return end;
  }
};

}  // namespace pixeltrack
