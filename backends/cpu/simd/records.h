// Moving values between records in memory and packs, which hold one record in each lane.
#pragma once

#include "backends/cpu/simd/shuffles.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Four words of one record in each lane.
using Quads = std::array<Floats, 4>;

#if HWY_TARGET == HWY_SCALAR

PIXELTRACK_HD Quads load_quads(const std::array<const float*, kLanes>& from, std::size_t word) {
  return {load(from[0] + word), load(from[0] + word + 1), load(from[0] + word + 2), load(from[0] + word + 3)};
}

PIXELTRACK_HD void store_quads(const Quads& quads, float* to, int /*stride*/) {
  for (int i = 0; i < 4; ++i) store(quads[i], to + i);
}

#else

/// Transposes the 4 x 4 matrix in each 128-bit block.
PIXELTRACK_HD Quads transpose(const Quads& rows) {
  const FloatTag tag;
  const auto low02 = hn::InterleaveLower(tag, rows[0].raw, rows[2].raw);
  const auto low13 = hn::InterleaveLower(tag, rows[1].raw, rows[3].raw);
  const auto high02 = hn::InterleaveUpper(tag, rows[0].raw, rows[2].raw);
  const auto high13 = hn::InterleaveUpper(tag, rows[1].raw, rows[3].raw);
  return {hn::InterleaveLower(tag, low02, low13), hn::InterleaveUpper(tag, low02, low13),
          hn::InterleaveLower(tag, high02, high13), hn::InterleaveUpper(tag, high02, high13)};
}

/// Loads four words of every fourth record, each into a 128-bit block.
template <int Lanes>
PIXELTRACK_HD auto load_blocks(const float* const* from, std::size_t word) {
  const hn::FixedTag<float, Lanes> tag;
  if constexpr (Lanes == 4) {
    return hn::LoadU(tag, *from + word);
#if HWY_TARGET <= HWY_AVX3
  } else if constexpr (Lanes == 16) {
    // Straight from memory, these need no shuffle.
    __m512 blocks = _mm512_castps128_ps512(_mm_loadu_ps(from[0] + word));
    blocks = _mm512_insertf32x4(blocks, _mm_loadu_ps(from[4] + word), 1);
    blocks = _mm512_insertf32x4(blocks, _mm_loadu_ps(from[8] + word), 2);
    return hn::Vec<FloatTag>{_mm512_insertf32x4(blocks, _mm_loadu_ps(from[12] + word), 3)};
#endif
  } else {
    return hn::Combine(tag, load_blocks<Lanes / 2>(from + Lanes / 2, word), load_blocks<Lanes / 2>(from, word));
  }
}

template <int Lanes>
PIXELTRACK_HD void store_blocks(hn::Vec<hn::FixedTag<float, Lanes> > blocks, float* to, int stride) {
  if constexpr (Lanes == 4) {
    hn::StoreU(blocks, hn::FixedTag<float, 4>(), to);
  } else {
    const hn::FixedTag<float, Lanes / 2> half;
    store_blocks<Lanes / 2>(hn::LowerHalf(half, blocks), to, stride);
    store_blocks<Lanes / 2>(hn::UpperHalf(half, blocks), to + Lanes / 2 * stride, stride);
  }
}

/// Much faster than four gather instructions.
PIXELTRACK_HD Quads load_quads(const std::array<const float*, kLanes>& from, std::size_t word) {
  Quads rows;
  PIXELTRACK_UNROLL
  for (int i = 0; i < 4; ++i) rows[i] = load_blocks<kLanes>(&from[i], word);
  return transpose(rows);
}

#if HWY_TARGET <= HWY_AVX3
/// Loads eight words of each record at once, which halves the loads.
PIXELTRACK_HD std::array<Quads, 2> load_two_quads(const std::array<const float*, kLanes>& from, std::size_t word) {
  std::array<Quads, 2> rows;
  PIXELTRACK_UNROLL
  for (int i = 0; i < 4; ++i) {
    const auto two = [&](int lane) PIXELTRACK_LAMBDA {
      const __m512 first = _mm512_castps256_ps512(_mm256_loadu_ps(from[lane] + word));
      return _mm512_insertf32x8(first, _mm256_loadu_ps(from[lane + 4] + word), 1);
    };
    rows[0][i].raw.raw = _mm512_maskz_shuffle_f32x4(0xFFFF, two(i), two(i + 8), 0x88);
    rows[1][i].raw.raw = _mm512_maskz_shuffle_f32x4(0xFFFF, two(i), two(i + 8), 0xDD);
  }
  return {transpose(rows[0]), transpose(rows[1])};
}
#endif

PIXELTRACK_HD void store_quads(const Quads& quads, float* to, int stride) {
  const Quads rows = transpose(quads);
  PIXELTRACK_UNROLL
  for (int i = 0; i < 4; ++i) store_blocks<kLanes>(rows[i].raw, to + i * stride, stride);
}

#endif

/// `Packed` has a pack for each of a record's leading words.
template <class Packed>
PIXELTRACK_HD Packed load_lanes(const std::array<const float*, kLanes>& from) {
  // Pack by pack, since g++ would take a cast of the whole through memory.
  Packed packed;
  auto* const packs = reinterpret_cast<Floats*>(&packed);
  constexpr std::size_t kQuads = sizeof(Packed) / sizeof(Quads);
  std::size_t quad = 0;
#if HWY_TARGET <= HWY_AVX3
  PIXELTRACK_UNROLL
  for (; quad + 2 <= kQuads; quad += 2) {
    const std::array<Quads, 2> loaded = load_two_quads(from, 4 * quad);
    PIXELTRACK_UNROLL
    for (int i = 0; i < 8; ++i) packs[4 * quad + i].raw.raw = loaded[i / 4][i % 4].raw.raw;
  }
#endif
  PIXELTRACK_UNROLL
  for (; quad < kQuads; ++quad) {
    const Quads loaded = load_quads(from, 4 * quad);
    PIXELTRACK_UNROLL
    for (int i = 0; i < 4; ++i) packs[4 * quad + i].raw.raw = loaded[i].raw.raw;
  }
  return packed;
}

/// Loads `records[indices[lane]]` into each lane.
template <class Packed, class Record>
PIXELTRACK_HD Packed gather(const Record* records, const std::int32_t* indices) {
  static_assert(sizeof(Packed) / kLanes <= sizeof(Record));
  std::array<const float*, kLanes> from;
  PIXELTRACK_UNROLL
  for (std::ptrdiff_t lane = 0; lane < kLanes; ++lane)
    from[lane] = reinterpret_cast<const float*>(records + indices[lane]);
  return load_lanes<Packed>(from);
}

/// An address can multiply an index by at most 8. An index that has been shifted left by this beforehand therefore
/// saves an instruction for each lane.
template <class Record>
inline constexpr int kScaleShift = std::countr_zero(sizeof(Record) / 8);

/// Like `gather`, for indices that have been shifted by `kScaleShift`.
template <class Packed, class Record>
PIXELTRACK_HD Packed gather_scaled(const Record* records, const std::int32_t* indices) {
  static_assert(sizeof(Packed) / kLanes <= sizeof(Record) && sizeof(Record) % 8 == 0);
  std::array<const float*, kLanes> from;
  PIXELTRACK_UNROLL
  for (int lane = 0; lane < kLanes; ++lane)
    from[lane] = reinterpret_cast<const float*>(records) + 2 * static_cast<std::ptrdiff_t>(indices[lane]);
  return load_lanes<Packed>(from);
}

template <class Packed, class Record>
PIXELTRACK_HD Packed gather(const Record* records, Ints indices) {
  static_assert(std::has_single_bit(sizeof(Record)));
  std::array<std::int32_t, kLanes> lanes;
  store(indices << kScaleShift<Record>, lanes.data());
  // The compiler would take the lanes out of the register one by one, which is slower than loading them.
  asm("" : "+m"(lanes));
  return gather_scaled<Packed>(records, lanes.data());
}

/// Loads `records[lane]` into each lane.
template <class Packed, class Record>
PIXELTRACK_HD Packed load_records(const Record* records) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(Record) == 8 * sizeof(float) && sizeof(Packed) == 8 * sizeof(Ints)) {
    // Each step parts the words that it is given in halves. Words 2, 3, 6 and 7 part from the others first, since the
    // search for links reads only those of a hit, and the compiler then drops half of the shuffles.
    const auto* const words = reinterpret_cast<const std::int32_t*>(records);
    Packed packed;
    PIXELTRACK_UNROLL
    for (int two = 0; two < 2; ++two) {
      const auto four_records = [&](std::ptrdiff_t first) PIXELTRACK_LAMBDA {
        const __m512i every_other = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14) + two;
        return Ints(hn::Vec<IntTag>{_mm512_permutex2var_epi64(load(words + 8 * first).raw.raw, every_other,
                                                              load(words + 8 * first + kLanes).raw.raw)});
      };
      PIXELTRACK_UNROLL
      for (int one = 0; one < 2; ++one) {
        const auto both =
            unzip(unzip(four_records(0), four_records(4))[one], unzip(four_records(8), four_records(12))[one]);
        reinterpret_cast<Ints*>(&packed)[2 * two + one].raw.raw = both[0].raw.raw;
        reinterpret_cast<Ints*>(&packed)[2 * two + one + 4].raw.raw = both[1].raw.raw;
      }
    }
    return packed;
  }
#endif
  constexpr std::array<std::int32_t, kMaxLanes> kInOrder = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return gather<Packed>(records, kInOrder.data());
}

/// Loads a record of four words into every lane.
template <class Packed, class Record>
PIXELTRACK_HD Packed broadcast_record(const Record& record) {
  static_assert(sizeof(Record) == 4 * sizeof(std::int32_t));
  const auto* const words = reinterpret_cast<const std::int32_t*>(&record);
#if HWY_TARGET <= HWY_AVX3
  // An Ice Lake loads only one register of 512 bits in a cycle, so one load and four shuffles beat four loads.
  const auto four = hn::LoadDup128(IntTag(), words);
  return {hn::Broadcast<0>(four), hn::Broadcast<1>(four), hn::Broadcast<2>(four), hn::Broadcast<3>(four)};
#else
  return {words[0], words[1], words[2], words[3]};
#endif
}

/// Stores each lane as one record.
template <class Packed, class Record>
PIXELTRACK_HD void store_records(const Packed& packed, Record* records) {
  static_assert(sizeof(Packed) / kLanes == sizeof(Record));
  const auto* const packs = reinterpret_cast<const Floats*>(&packed);
#if HWY_TARGET <= HWY_AVX3
  if constexpr (constexpr std::size_t kWords = sizeof(Record) / sizeof(float); std::has_single_bit(kWords)) {
    // This takes more shuffles, but a quarter of the stores.
    std::array<Ints, kWords> rows;
    PIXELTRACK_UNROLL
    for (std::size_t i = 0; i < kWords; ++i) rows[i].raw.raw = to_bits(packs[i]).raw.raw;
    interleave(rows);
    PIXELTRACK_UNROLL
    for (std::size_t i = 0; i < kWords; ++i) store(rows[i], reinterpret_cast<std::int32_t*>(records) + i * kLanes);
    return;
  }
#endif
  PIXELTRACK_UNROLL
  for (std::size_t quad = 0; quad < sizeof(Packed) / sizeof(Quads); ++quad) {
    const Floats* const four = packs + 4 * quad;
    store_quads({four[0], four[1], four[2], four[3]}, reinterpret_cast<float*>(records) + 4 * quad,
                sizeof(Record) / sizeof(float));
  }
}

/// Makes the spare elements of a list of indices safe to gather with.
PIXELTRACK_HD void pad_indices(std::int32_t* indices, int count) {
  if (count > 0) store(Ints(indices[count - 1]), indices + count);
}

/// Like `pick`, for each pack of a struct.
template <class Packed>
PIXELTRACK_HD Packed pick_records(const Packed& records, Ints from) {
  Packed picked;
  PIXELTRACK_UNROLL
  for (std::size_t i = 0; i < sizeof(Packed) / sizeof(Floats); ++i)
    reinterpret_cast<Floats*>(&picked)[i].raw.raw = pick(reinterpret_cast<const Floats*>(&records)[i], from).raw.raw;
  return picked;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
