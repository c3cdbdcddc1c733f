// Middle hits have very different numbers of partners, and a loop of each one's own length would be a mispredicted
// branch. So the pairings are cut into tiles of one size, and each step runs over a flat list that vector code builds.
#include "backends/cpu/tracking/simd/pairing.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// The intervals of one tile's columns.
///
/// Two intervals overlap if low <= other high and -high <= -other low. So with the columns turned into (high, -low),
/// one comparison of 16-bit lanes makes both tests. `compare_two` takes two rows, and writes two words from which
/// `by_row` gives a word for each row. That has two bits for each column, either of which says that the two are apart.
class IntervalBlock {
 public:
#if HWY_TARGET <= HWY_AVX3
  PIXELTRACK_HD explicit IntervalBlock(const std::int32_t* slopes)
      : turned_(hn::SaturatedSub(hn::Zero(ShortTag()), hn::Reverse2(ShortTag(), as_shorts(load(slopes)).raw))) {}

  /// Loads of 512 bits, and stores, limit the speed here. So this loads both rows at once, and swaps them for a second
  /// comparison. `by_row` undoes that.
  PIXELTRACK_HD void compare_two(const std::int32_t* rows, std::int32_t* apart) const {
    std::int64_t two = 0;
    std::memcpy(&two, rows, sizeof(two));
    const __m512i both = _mm512_set1_epi64(two);
    _store_mask64(reinterpret_cast<__mmask64*>(apart),
                  _mm512_kunpackd(_mm512_cmpgt_epi16_mask(_mm512_maskz_rol_epi64(0xFF, both, 32), turned_.raw.raw),
                                  _mm512_cmpgt_epi16_mask(both, turned_.raw.raw)));
  }
  static PIXELTRACK_HD std::array<Ints, 2> by_row(const std::array<Ints, 2>& apart) {
    constexpr std::int32_t kEvenColumns = 0x33333333;
    const Ints swap = (apart[0] ^ apart[1]) & ~kEvenColumns;
    return {apart[0] ^ swap, apart[1] ^ swap};
  }

 private:
  Shorts turned_;
#elif HWY_TARGET == HWY_AVX2
  // Packing two vectors interleaves their 128-bit halves, which the order of these loads undoes.
  PIXELTRACK_HD explicit IntervalBlock(const std::int32_t* slopes) : first_(turn(slopes)), second_(turn(slopes + 4)) {}

  PIXELTRACK_HD std::int32_t apart_from(std::int32_t interval) const {
    const Shorts own = as_shorts(interval);
    return _mm256_movemask_epi8(_mm256_packs_epi16((own > first_).raw.raw, (own > second_).raw.raw));
  }

 private:
  static PIXELTRACK_HD Shorts turn(const std::int32_t* slopes) {
    const hn::Half<IntTag> half;
    const Shorts both = as_shorts(hn::Combine(IntTag(), hn::LoadU(half, slopes + 8), hn::LoadU(half, slopes)));
    return hn::SaturatedSub(hn::Zero(ShortTag()), hn::Reverse2(ShortTag(), both.raw));
  }

  Shorts first_;
  Shorts second_;
#else
  // This needs only SSE2, which every x86-64 has.
  PIXELTRACK_HD explicit IntervalBlock(const std::int32_t* slopes) {
    PIXELTRACK_UNROLL
    for (std::ptrdiff_t i = 0; i < 4; ++i) {
      const __m128i four = _mm_loadu_si128(reinterpret_cast<const __m128i*>(slopes + 4 * i));
      turned_[i] = _mm_subs_epi16(_mm_setzero_si128(), _mm_slli_epi32(four, 16) | _mm_srli_epi32(four, 16));
    }
  }

  PIXELTRACK_HD std::int32_t apart_from(std::int32_t interval) const {
    const __m128i own = _mm_set1_epi32(interval);
    const auto eight = [&](int i) PIXELTRACK_LAMBDA {
      return _mm_movemask_epi8(_mm_packs_epi16(_mm_cmpgt_epi16(own, turned_[i]), _mm_cmpgt_epi16(own, turned_[i + 1])));
    };
    return eight(0) | eight(2) << 16;
  }

 private:
  __m128i turned_[4];  // NOLINT(modernize-avoid-c-arrays): a template would drop the type's alignment
#endif

#if HWY_TARGET > HWY_AVX3
 public:
  PIXELTRACK_HD void compare_two(const std::int32_t* rows, std::int32_t* apart) const {
    apart[0] = apart_from(rows[0]);
    apart[1] = apart_from(rows[1]);
  }
  static PIXELTRACK_HD std::array<Ints, 2> by_row(const std::array<Ints, 2>& apart) {
    return apart;
  }
#endif
};

/// Replaces indices of partners by their hits.
PIXELTRACK_HD void turn_into_hits(const Partners partners, Array<std::int32_t> indices) {
  if (partners.hit_at == nullptr) return look_up(partners.place, indices);
  replace_indices(
      indices, [partners](std::ptrdiff_t index) PIXELTRACK_LAMBDA { return partners.hit_at[partners.place[index]]; });
}

}  // namespace

void Pairing::pair_up(const Partners& few, const Partners& many, Side side_of_few, const Groups& groups) {
  static_assert(2 * Partners::kMostGroups <= kBatch, "`tiles_` holds a batch and two more rounds of tiles");
  PIXELTRACK_ASSERT(groups.count <= Partners::kMostGroups);
  if (const int layer = hits_.stored[groups.first_middle].point().layer; layer != layer_) {
    test_triples();
    layer_ = layer;
  }
  few_ = few;
  many_ = many;
  side_of_few_ = side_of_few;
  groups_ = groups;
  // Each round lists the next tile of every group that has one. The last round's tiles wait for the next batch.
  for (int listed = list_first_tiles(groups.count); listed > 0;) {
    int tiles = 0;
    while (tiles < listed && tiles < kBatch) {
      const int first = std::exchange(tiles, listed);
      listed = list_next_tiles(first, listed);
    }
    context_.checkpoints.pass(kTileRows * tiles);
    compare(tiles);
    keep_matches(tiles);
    listed -= tiles;
    for (auto& column : tiles_.column) std::copy_n(&column[tiles], listed, column.data());
  }
}

/// It also pays for all the groups' pairings.
int Pairing::list_first_tiles(int groups) {
  int listed = 0;
  Ints pairings = 0;  // at most the square of `Partners::kMost`
  for (int i = 0; i < groups; i += kLanes) {
    const Ints group = lane_numbers() + i;
    const Ints row = load(few_.begin + i);
    const Ints column = load(many_.begin + i);
    const Ints row_end = load(few_.end + i);
    const Ints column_end = load(many_.end + i);
    const Ints size = zero_unless(group < groups, (row_end - row) * (column_end - column));
    pairings = pairings + size;
    listed = tiles_.put(listed, {pair_of(row, row_end), pair_of(column, column_end), pair_of(group, row)},
                        Compressor(lane_bits(size > 0)));
  }
  budget_.pay(LinkSteps::kPerPairing * sum_of(pairings));
  return listed;
}

/// Appends the tile that follows each of those from `first` to `end`: the next rows, or else the next columns.
/// Returns the new end.
PIXELTRACK_HD int Pairing::list_next_tiles(int first, int end) {
  int listed = end;
  const auto is_inside = [](Ints range) PIXELTRACK_LAMBDA { return (range & 0xFFFF) < (range >> 16); };
  for (int i = first; i < end; i += kLanes) {
    Table<3>::Row tile = tiles_.at(i);
    const Masks has_more_rows = is_inside(tile[kFew] + kTileRows);
    tile[kFew] = select(has_more_rows, tile[kFew] + kTileRows, (tile[kFew] & ~0xFFFF) | (tile[kGroup] >> 16));
    tile[kMany] = select(has_more_rows, tile[kMany], tile[kMany] + kTileColumns);
    listed = tiles_.put(listed, tile, Compressor(lane_bits(is_inside(tile[kMany])) & first_lanes(end - i)));
  }
  return listed;
}

[[gnu::noinline]] void Pairing::compare(int tiles) {
  const std::int32_t* const few = few_.slopes;
  const std::int32_t* const many = many_.slopes;
#pragma GCC unroll 2
  for (std::ptrdiff_t t = 0; t < tiles; ++t) {
    const std::int32_t* const rows = few + static_cast<std::uint16_t>(tiles_.column[kFew][t]);
    const IntervalBlock block(many + static_cast<std::uint16_t>(tiles_.column[kMany][t]));
    PIXELTRACK_UNROLL
    for (int row = 0; row < kTileRows; row += 2) block.compare_two(rows + row, &apart_[row / 2][2 * t]);
  }
}

/// A tile may reach past the ends of its group, so this also drops what was found there.
[[gnu::noinline]] void Pairing::keep_matches(int tiles) {
  const auto size_of = [](Ints range) PIXELTRACK_LAMBDA { return (range >> 16) - (range & 0xFFFF); };
  int matches = 0;
  for (int t = 0; t < tiles; t += kLanes) {
    const Table<3>::Row tile = tiles_.at(t);
    const Ints rows = size_of(tile[kFew]);
    const Ints missing_columns = max(kTileColumns - size_of(tile[kMany]), Ints(0));
    const Ints real_columns = Ints(0x55555555) >> (missing_columns + missing_columns);
    const auto overlaps = [&](int row, Ints apart) PIXELTRACK_LAMBDA {
      return zero_unless(rows > row, ((apart | (apart >> 1)) ^ -1) & real_columns);
    };
    const Ints places = pair_of(tile[kFew], tile[kMany]);
    PIXELTRACK_UNROLL
    for (int row = 0; row < kTileRows; row += 2) {
      const std::array<Ints, 2> apart = IntervalBlock::by_row(load_pairs(&apart_[row / 2][std::size_t{2} * t]));
      const Ints bits = overlaps(row, apart[0]) | (overlaps(row + 1, apart[1]) << 1);
      matches = matches_.put(matches, {bits, places + row, tile[kGroup] & 0xFFFF},
                             Compressor(~lane_bits(bits == 0) & first_lanes(tiles - t)));
    }
    if (matches >= kBatch) list_triples(std::exchange(matches, 0));
  }
  list_triples(matches);
}

/// Each round takes one triple from every match, and keeps the matches that have more.
[[gnu::noinline]] void Pairing::list_triples(int matches) {
  std::int32_t* const few_column = triples_.column[side_of_few_ == kInward ? 0 : 2].data();
  std::int32_t* const many_column = triples_.column[side_of_few_ == kInward ? 2 : 0].data();
  int first_new = triple_count_;  // of those that still hold indices of partners
  while (matches > 0) {
    context_.checkpoints.pass(matches);
    budget_.pay(LinkSteps::kPerOverlap * matches);
    std::int32_t* const of_few = few_column + triple_count_;
    std::int32_t* const of_middle = &triples_.column[1][triple_count_];
    std::int32_t* const of_many = many_column + triple_count_;
    int left = 0;
    for (int i = 0; i < matches; i += kLanes) {
      Table<3>::Row match = matches_.at(i);
      const Ints bit = lowest_bit(match[kBits]);
      store((match[kPlaces] & 0xFFFF) + (bit & 1), of_few + i);
      store((match[kPlaces] >> 16) + (bit >> 1), of_many + i);
      store(match[kGroupNumber] * groups_.middles_per_group + groups_.first_middle, of_middle + i);
      match[kBits] = match[kBits] & (match[kBits] - 1);
      left = matches_.put(left, match, Compressor(~lane_bits(match[kBits] == 0) & first_lanes(matches - i)));
    }
    triple_count_ += std::exchange(matches, left);
    if (matches > 0 && triple_count_ < kBatch) continue;
    turn_into_hits(few_, {few_column + first_new, triple_count_ - first_new});
    turn_into_hits(many_, {many_column + first_new, triple_count_ - first_new});
    if (triple_count_ >= kBatch) test_triples();
    first_new = triple_count_;
  }
}

/// With too many links the search goes on without its tests, since too many steps are the cause to report first.
void Pairing::test_triples() {
  const Tables& tables = context_.tables;
  if (triple_count_ > 0 && links_.size() <= tables.limits.links)
    keep_links(tables, hits_, layer_, triples_, triple_count_, links_);
  triple_count_ = 0;
}

Array<Link> Pairing::finish() {
  test_triples();
  check_limit(Limit::kLinks, links_.size(), context_.tables.limits);
  return links_.array();
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
