// Reading and writing the lanes of rows, in loops that the compiler can vectorise.
#pragma once

#include <bit>
#include <type_traits>

#include "tests/interpreter/program.h"

namespace pixeltrack::ptx {

/// Each lane's bit in a `Mask`. It is a table, since SSE2 cannot shift each element of a vector by a different count.
inline constexpr Row kLaneBit = [] {
  Row bits = {};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

/// All ones if the lane is in the mask, and otherwise zero.
inline std::uint32_t spread(Mask lanes, int lane) {
  return (lanes & kLaneBit[lane]) == 0 ? 0 : ~std::uint32_t{0};
}

template <class Visit>
void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// Reads one lane of a register as a `T`. `bool` stands for a predicate.
template <class T>
T read_lane(const Row* row, int lane) {
  if constexpr (std::is_same_v<T, bool>) {
    return (row[0][0] & kLaneBit[lane]) != 0;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(row[0][lane]);
  } else if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(std::uint64_t{row[1][lane]} << 32 | row[0][lane]);
  } else {
    return static_cast<T>(row[0][lane]);
  }
}

/// The low 32 bits of a value. Any NaN in single precision becomes the one NaN that a GPU's arithmetic gives.
template <class T>
std::uint32_t low_word(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return value == value ? std::bit_cast<std::uint32_t>(value) : 0x7FFFFFFF;
  } else if constexpr (std::is_same_v<T, double>) {
    return static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(value));
  } else {
    return static_cast<std::uint32_t>(value);
  }
}

inline void write_row(Row& row, Mask lanes, const Row& values) {
  for (int lane = 0; lane < kLanes; ++lane) row[lane] ^= (row[lane] ^ values[lane]) & spread(lanes, lane);
}

inline void write_predicate(Row& row, Mask lanes, Mask values) {
  row[0] ^= (row[0] ^ values) & lanes;
}

/// Sets `lanes` of a register to `value_of(lane)`. That is called for all 32 lanes, and before anything is written.
template <class ValueOf>
void write_lanes(Row* row, Mask lanes, ValueOf value_of) {
  using T = decltype(value_of(0));
  if constexpr (std::is_same_v<T, bool>) {
    Mask values = 0;
    for (int lane = 0; lane < kLanes; ++lane) values |= kLaneBit[lane] & -static_cast<Mask>(value_of(lane));
    write_predicate(*row, lanes, values);
  } else {
    Row low;
    [[maybe_unused]] Row high;
    for (int lane = 0; lane < kLanes; ++lane) {
      const T value = value_of(lane);
      low[lane] = low_word(value);
      if constexpr (sizeof(T) == 8) high[lane] = static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(value) >> 32);
    }
    write_row(row[0], lanes, low);
    if constexpr (sizeof(T) == 8) write_row(row[1], lanes, high);
  }
}

template <auto kFunction, class Result, class... Arguments>
[[gnu::flatten, gnu::target("avx2,bmi,bmi2,popcnt")]] Result with_avx2(Arguments... arguments) {
  return kFunction(arguments...);
}

template <auto kFunction, class Result, class... Arguments>
[[gnu::flatten]] Result with_sse2(Arguments... arguments) {
  return kFunction(arguments...);
}

/// The function, compiled for AVX2 if this processor has that. Both forms give the same bits.
template <auto kFunction>
decltype(kFunction) fastest() {
  return []<class Result, class... Arguments>(Result (*)(Arguments...)) {
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
    return has_avx2 ? &with_avx2<kFunction, Result, Arguments...> : &with_sse2<kFunction, Result, Arguments...>;
  }(kFunction);
}

}  // namespace pixeltrack::ptx
