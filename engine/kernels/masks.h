// Words whose bits stand for the items of a tile.
#pragma once

#include <cstdint>

#include "engine/model/portable.h"

namespace pixeltrack::kernels {

/// The number of the lowest bit that is set, in a word that has one.
template <class Word>
PIXELTRACK_HD int lowest_bit(Word word) {
#ifdef __CUDA_ARCH__
  return (sizeof(Word) > sizeof(int) ? __ffsll(static_cast<long long>(word)) : __ffs(static_cast<int>(word))) - 1;
#else
  return sizeof(Word) > sizeof(int) ? __builtin_ctzll(word) : __builtin_ctz(static_cast<unsigned>(word));
#endif
}

/// Moves the bits up by one, and sets the lowest if `number` is negative.
PIXELTRACK_HD std::uint32_t shift_in_sign(std::uint32_t word, std::int32_t number) {
#ifdef __CUDA_ARCH__
  return __funnelshift_l(number, word, 1);
#else
  return word << 1 | static_cast<std::uint32_t>(number) >> 31;
#endif
}

}  // namespace pixeltrack::kernels
