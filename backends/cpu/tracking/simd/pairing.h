// Takes the partners on both sides of middle hits, finds the pairs whose intervals of slopes overlap, and gives those
// triples to the exact cuts.
#pragma once

#include "backends/cpu/tracking/simd/triples.h"

#include "backends/cpu/simd/shorts.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// What is left of `limits.link_steps`.
class StepBudget {
 public:
  struct Spent {};

  explicit StepBudget(std::int64_t steps) : left_(steps) {}

  /// Throws `Spent`.
  PIXELTRACK_HD void pay(std::int64_t steps) {
    left_ -= steps;
    if (left_ < 0) throw Spent();
  }

 private:
  std::int64_t left_;
};

/// The partners on one side of some middle hits, in groups. `Pairing` holds each group against the group with the same
/// number on the other side.
struct Partners {
  static constexpr int kMostGroups = 192;
  /// Their indices must fit in 15 bits, with room for a step past the end.
  static constexpr int kMost = (1 << 15) - 64;

  const std::int32_t* place;
  const std::int32_t* hit_at;  ///< by place; null if the places are the hits themselves
  /// A `SlopeInterval` as `pair_of(low, -high)`. It must be readable for 16 words past the last partner.
  const std::int32_t* slopes;
  const std::int32_t* begin;  ///< by group, in `place` and `slopes`
  const std::int32_t* end;
};

class Pairing {
 public:
  static constexpr int kTileRows = 4;
  static constexpr int kTileColumns = 16;

  Pairing(const Context& context, const Hits& hits, StepBudget& budget)
      : context_(context), hits_(hits), budget_(budget), links_(context.arena, hits.stored.size) {}

  struct Groups {
    int count;
    int first_middle;       ///< the hit of group 0
    int middles_per_group;  ///< 1 for consecutive hits, or 0 if all groups have the same hit
  };

  /// The work is least if `few` has the smaller groups. `side_of_few` says whether those are inner or outer partners.
  void pair_up(const Partners& few, const Partners& many, Side side_of_few, const Groups& groups);

  /// Tests the triples that are still waiting, and gives all links. Throws `TooBusy`.
  Array<Link> finish();

 private:
  /// A tile has rows from `few` and columns from `many`. It is three pairs of 16-bit numbers: where it starts and where
  /// its group ends in `few`, the same in `many`, and its group with that group's start in `few`.
  enum TileWord { kFew, kMany, kGroup };
  /// A match is two rows of a tile in which some intervals overlap. Bit 2 c + r stands for column c and row r.
  enum MatchWord { kBits, kPlaces, kGroupNumber };

  int list_first_tiles(int groups);
  int list_next_tiles(int first, int end);
  void compare(int tiles);
  void keep_matches(int tiles);
  void list_triples(int matches);
  void test_triples();

  const Context& context_;
  const Hits& hits_;
  StepBudget& budget_;
  List<Link> links_;

  Partners few_ = {};
  Partners many_ = {};
  Side side_of_few_ = kInward;
  Groups groups_ = {};
  int triple_count_ = 0;
  int layer_ = 0;  ///< of the middle hits in `triples_`

  Table<3> tiles_;
  /// For every two rows of tiles: the two words of each tile's comparison.
  std::array<AlignedArray<std::int32_t, 2 * Table<3>::kRoom>, kTileRows / 2> apart_;
  Table<3> matches_;
  Triples triples_;
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
