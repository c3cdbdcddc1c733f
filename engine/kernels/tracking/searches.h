// Cuts the search for links into pieces of bounded size, and finds the partners in one such piece.
//
// A middle hit's candidates on one side are numbered through its windows, one neighbouring layer after another. In an
// ordinary event one search takes all of them. Around a noisy patch, a middle hit gets as many searches as it needs.
#pragma once

#include "engine/kernels/batch.h"
#include "engine/kernels/masks.h"
#include "engine/physics/partners.h"

namespace pixeltrack::kernels {

/// A range of `HitArrays::sorted` that goes round from the end of its layer to the beginning.
struct CandidateRange {
  int next = 0;
  int size = 0;
  int layer_begin = 0;
  int layer_end = 0;

  /// An outward range is empty if the middle hit itself cannot start the pair's doublets.
  static PIXELTRACK_HD CandidateRange make(const HitArrays& hits, const SortedHit& middle, Side side,
                                           const Neighbour& neighbour) {
    if (side == kOutward && !can_start_doublet(middle.at.z, middle.shape_size, neighbour)) return {};
    const std::int32_t* const start = &hits.bin_start[AzimuthBins::first_key(neighbour.layer)];
    const auto bins = AzimuthBins::window<int>(middle.iphi, neighbour.window.max_delta_iphi);
    const int layer_begin = start[0];
    const int layer_end = start[AzimuthBins::kCount];
    const bool goes_round = bins.end > AzimuthBins::kCount;
    const int end =
        start[bins.end - (goes_round ? AzimuthBins::kCount : 0)] + (goes_round ? layer_end - layer_begin : 0);
    return {start[bins.first], end - start[bins.first], layer_begin, layer_end};
  }

  PIXELTRACK_HD void advance(int count) {
    size -= count;
    next += count;
    if (next >= layer_end) next -= layer_end - layer_begin;
  }
};

/// A middle hit's searches form a grid: ranges of its outer candidates by ranges of its inner ones.
class SearchGrid {
 public:
  static constexpr int kOuterCandidates = 256;

  PIXELTRACK_HD SearchGrid(const Constants& constants, const EventView& event, const SortedHit& middle)
      : outer_(count_candidates(constants, event.hits, middle, kOutward)),
        inner_(outer_ > 0 ? count_candidates(constants, event.hits, middle, kInward) : 0),
        inner_share_(inner_candidates(event)) {}

  /// How many inner candidates one search takes. That is 256, unless the limits have been raised so far that the number
  /// of searches would no longer fit in 32 bits.
  static PIXELTRACK_HD int inner_candidates(const EventView& event) {
    return max(256, static_cast<int>(event.tally->hit_triples >> 36));
  }

  PIXELTRACK_HD int inner_ranges() const {
    return inner_ <= inner_share_ ? min(inner_, 1) : (inner_ - 1) / inner_share_ + 1;
  }
  PIXELTRACK_HD int size() const { return (outer_ + kOuterCandidates - 1) / kOuterCandidates * inner_ranges(); }

 private:
  static PIXELTRACK_HD int count_candidates(const Constants& constants, const HitArrays& hits, const SortedHit& middle,
                                            Side side) {
    const CutTables& cuts = constants.cuts;
    int count = 0;
    for (int i = cuts.begin(side, middle.layer); i < cuts.end(side, middle.layer); ++i)
      count += CandidateRange::make(hits, middle, side, cuts.neighbours[side][i]).size;
    return count;
  }

  int outer_;
  int inner_;
  int inner_share_;
};

/// Goes through a range of the candidates on one side of a middle hit, and gives their partners a tile at a time.
template <Side Towards>
class PartnerScan {
 public:
  PIXELTRACK_HD PartnerScan(const Constants& constants, const HitArrays& hits, const SortedHit& middle, int first,
                            int count)
      : neighbours_(constants.cuts.neighbours[Towards].data()),
        hits_(hits),
        middle_(middle),
        max_z0_(constants.settings.doublets.max_z0),
        min_radius_(constants.settings.doublets.min_radius),
        neighbour_(constants.cuts.begin(Towards, middle.layer)),
        end_neighbour_(constants.cuts.end(Towards, middle.layer)),
        to_skip_(first),
        to_take_(count) {}

  /// Writes the places in `HitArrays::sorted` of the next partners. Fewer than `room` means that they were the last.
  PIXELTRACK_HD int fill(std::int32_t* tile, int room) {
    int count = 0;
    do {
      for (; found_ != 0 && count < room; found_ &= found_ - 1) {
        const int place = tile[count] = first_tested_ + lowest_bit(found_);
        count += passes_other_cuts(hits_.sorted[place]) ? 1 : 0;
      }
    } while (count < room && test_more());
    return count;
  }

 private:
  /// Puts up to 32 candidates through the cuts of `are_partners` in r-z, which most fail. Keeping the outcomes as bits
  /// leaves the loop without branches or stores.
  PIXELTRACK_HD bool test_more() {
    while (range_.size == 0) {
      if (neighbour_ == end_neighbour_) return false;
      open_range(neighbours_[neighbour_++]);
    }
    const int count = min(min(range_.size, range_.layer_end - range_.next), 32);
    first_tested_ = range_.next;
    const Span<SortedHit> candidates = {&hits_.sorted[first_tested_], count};
    for (int i = count - 1; i >= 0; --i) {
      const SortedHit other = candidates[i];
      const RZ<float> inner = Towards == kOutward ? middle_.at : other.at;
      const RZ<float> outer = Towards == kOutward ? other.at : middle_.at;
      const bool passes = all_of(Towards == kOutward || is_in_z_range(inner.z, pair_.window),
                                 points_to_luminous_region(inner, outer, pair_.window.max_delta_r, max_z0_));
      found_ = 2 * found_ + (passes ? 1 : 0);
    }
    range_.advance(count);
    return true;
  }

  /// The rest of `are_partners`.
  PIXELTRACK_HD bool passes_other_cuts(const SortedHit other) const {
    return Towards == kOutward ? agree_in_azimuth_and_size(middle_.point(), other.point(), pair_, min_radius_)
                               : all_of(!is_too_short<int>(other.shape_size, pair_.min_size),
                                        agree_in_azimuth_and_size(other.point(), middle_.point(), pair_, min_radius_));
  }

  PIXELTRACK_HD void open_range(const Neighbour neighbour) {
    pair_ = neighbour;
    range_ = CandidateRange::make(hits_, middle_, Towards, neighbour);
    const int skipped = min(to_skip_, range_.size);
    to_skip_ -= skipped;
    range_.advance(skipped);
    range_.size = min(range_.size, to_take_);
    to_take_ -= range_.size;
  }

  const Neighbour* neighbours_;
  const HitArrays& hits_;
  SortedHit middle_;
  float max_z0_;
  float min_radius_;
  int neighbour_;
  int end_neighbour_;
  int to_skip_;
  int to_take_;
  Neighbour pair_ = {};
  CandidateRange range_ = {};
  int first_tested_ = 0;
  std::uint32_t found_ = 0;  ///< a bit for each candidate from `first_tested_` on that has passed so far
};

}  // namespace pixeltrack::kernels
