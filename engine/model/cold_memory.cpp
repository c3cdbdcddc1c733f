#include "engine/model/cold_memory.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace pixeltrack {

#ifdef __x86_64__

namespace {

/// Call this for each cache line that a copy reads. While the copy goes through one block of four pages, the calls
/// prefetch the next block, with a line from each of its pages in turn. That keeps more loads under way than one page
/// after another would. It also reaches beyond the end of the copy, where an event's next fragment usually lies.
[[gnu::always_inline]] inline void prefetch_next_pages(const std::byte* reading) {
  constexpr std::size_t kPageBytes = 4096;
  constexpr std::size_t kPages = 4;
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(reading) % (kPages * kPageBytes);
  const std::size_t line = offset / kCacheLineBytes;
  prefetch_at<1>(reading, (kPages + line % kPages) * kPageBytes + line / kPages * kCacheLineBytes - offset);
}

// Both versions of `stream_lines` copy whole cache lines. The one for AVX2 takes a tenth less time than that for SSE2.

namespace avx2 {
[[gnu::target("avx2")]] void stream_lines(const std::byte* from, std::size_t bytes, std::byte* to) {
  for (std::size_t i = 0; i < bytes; i += kCacheLineBytes) {
    prefetch_next_pages(from + i);
#pragma GCC unroll 2
    for (int part = 0; part < 2; ++part) {
      _mm256_stream_si256(reinterpret_cast<__m256i*>(to + i) + part,
                          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + i) + part));
    }
  }
}
}  // namespace avx2

void stream_lines(const std::byte* from, std::size_t bytes, std::byte* to) {
  for (std::size_t i = 0; i < bytes; i += kCacheLineBytes) {
    prefetch_next_pages(from + i);
#pragma GCC unroll 4
    for (int part = 0; part < 4; ++part) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + i) + part,
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i) + part));
    }
  }
}

}  // namespace

StreamingCopier::~StreamingCopier() {
  _mm_sfence();
}

std::byte* StreamingCopier::copy(std::span<const std::byte> from, std::byte* to) {
  const std::byte* in = from.data();
  std::byte* const end = to + from.size();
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
  const std::size_t in_lines = (end - to) / kCacheLineBytes * kCacheLineBytes;
  (__builtin_cpu_supports("avx2") ? avx2::stream_lines : stream_lines)(in, in_lines, to);
  in += in_lines;
  to += in_lines;
  while (end - to >= 4) stream_word();
  std::copy_n(in, end - to, to);
  return end;
}

#else

StreamingCopier::~StreamingCopier() = default;

std::byte* StreamingCopier::copy(std::span<const std::byte> from, std::byte* to) {
  return std::copy(from.begin(), from.end(), to);
}

#endif

}  // namespace pixeltrack
