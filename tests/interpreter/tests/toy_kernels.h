// Small kernels in CUDA C++, to show that the interpreter runs what nvcc makes of the language's common idioms.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "engine/model/portable.h"

namespace pixeltrack::toys {

using Word = std::uint32_t;

inline constexpr int kThreads = 128;

/// Mixes many kinds of arithmetic, with a `switch`, and an array that must lie in local memory.
PIXELTRACK_HD Word scramble(Word a, Word b) {
  const auto wide = std::uint64_t{a} * b;
  const auto small = static_cast<std::int16_t>(a);
  const float real = static_cast<float>(small) / static_cast<float>(b % 1000 + 1);
  Word terms[24];
  for (Word i = 0; i < 24; ++i) terms[(7 * i + b % 24) % 24] = a * i + (b >> i);
  const Word term = terms[a % 24];
  switch (b % 10) {
    case 0:
      return term + (a << 7 | a >> 25);
    case 1:
      return term + (a >> 24 | (a >> 8 & 0xFF00) | (a << 8 & 0xFF0000) | a << 24);
    case 2:
      return term + static_cast<Word>(wide / (b | 1) + wide % 1000003 + (wide >> b % 64));
    case 3:
      return term + static_cast<Word>(small / 7 + static_cast<std::int8_t>(b) * small);
    case 4:
      return term + static_cast<Word>(static_cast<std::int64_t>(real * 1e9F) >> 8);
    case 5:
      return term + static_cast<Word>(static_cast<std::int64_t>(real * 1e3 + static_cast<double>(wide >> 11) / 3));
    case 6:
      return term + static_cast<Word>(static_cast<__uint128_t>(wide) * (wide + a) >> 64);
    case 7:
      return term + (real < 1 ? ~Word{0} : 0) + (a > b ? a - b : b - a);
    case 8:
      return term + (a & 0xFFFFFF) * (b & 0xFFFFFF) + (a >> 5 & 0x3FF) + (a & ((1U << a % 32) - 1));
    default:
      return term + static_cast<Word>(__builtin_isnan(real) + (real < 0 ? -real : real));
  }
}

/// Each thread replaces its word by `scramble` of it and its index.
__global__ void scramble_words(Word* words);

/// Each block moves its odd words to its front, in order, and clears the others. It uses ballots, a scan by shuffles,
/// and vectors in shared memory.
__global__ void keep_odd_words(Word* words);

/// One block leaves the sum of its words in the first two, low half first, and in the third the least of them. It uses
/// libcu++'s relaxed atomics on shared memory.
__global__ void sum_and_least(Word* words);

/// Each thread clears the word that follows its own.
__global__ void clear_next_word(Word* words);

}  // namespace pixeltrack::toys
