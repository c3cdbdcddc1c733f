// Where modules overlap, a particle leaves several hits in one layer, but its n-tuplet has only one of them. This takes
// a hit of a fitted track, and finds the hits on the layer's other modules that lie on the track too.
//
// A `Store` is a back end's hits. It has `bin_start`, by `AzimuthBins::key`; `hit_at(place)`, the hit at a place in
// that order; `point(hit)`; and `number(hit)`, the hit's number in the result.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/azimuth_bins.h"
#include "engine/physics/circle.h"
#include "engine/physics/ntuplet.h"
#include "engine/physics/space_point.h"

namespace pixeltrack {

/// Four modules overlap at a corner.
inline constexpr int kMostPickedUp = 3;

/// The hits that a track reaches on one layer, from the inside out. Its n-tuplet's own hit is among them.
struct ReachedHits {
  std::int32_t count;
  std::array<std::int32_t, kMostPickedUp + 1> hits;
};

/// The places of the hits in the bins of azimuth around a hit. They are two ranges, since the bins may go round.
struct PickUpWindow {
  std::array<int, 2> begin;
  std::array<int, 2> end;

  static PIXELTRACK_HD PickUpWindow around(const SpacePoint<float>& point, const std::int32_t* bin_start,
                                           const PickUpSettings& settings) {
    const std::int32_t* const start = bin_start + AzimuthBins::first_key(point.layer);
    const auto bins = AzimuthBins::window<int>(point.iphi, settings.max_delta_iphi);
    return {{start[bins.first], start[0]},
            {start[min(bins.end, AzimuthBins::kCount)], start[max(bins.end - AzimuthBins::kCount, 0)]}};
  }
  PIXELTRACK_HD int size() const { return end[0] - begin[0] + end[1] - begin[1]; }
};

/// The sum over all tracks that pass the cuts counts towards `limits.pick_up_candidates`.
template <class Store>
PIXELTRACK_HD std::int64_t count_pick_up_candidates(Path path, const Store& store, const PickUpSettings& settings) {
  std::int64_t count = 0;
  for (int i = 0; i < path.hit_count; ++i)
    count += PickUpWindow::around(store.point(path.hit(i)), store.bin_start, settings).size();
  return count;
}

/// The straight line that touches a track at one of its hits.
struct Tangent {
  Position<float> at;
  XY<float> xy;  ///< with `z`, a unit vector in the direction of flight
  float z;

  /// The direction is that of the chord to the next hit, or from the last but one, turned by the fitted curvature.
  template <class Store>
  static PIXELTRACK_HD Tangent at_hit(Path path, int i, float curvature, const Store& store) {
    const bool is_last = i == path.hit_count - 1;
    const Position<float> from = store.point(path.hit(is_last ? i - 1 : i)).at;
    const Position<float> to = store.point(path.hit(is_last ? i : i + 1)).at;
    const XY<float> chord = {to.x - from.x, to.y - from.y};
    const float sin = 0.5F * curvature * sqrt(dot(chord, chord));
    const float per_length = 1.F / sqrt(dot(chord, chord) + square(to.z - from.z));
    return {is_last ? to : from, per_length * turned(chord, sqrt(1.F - square(sin)), is_last ? sin : -sin),
            per_length * (to.z - from.z)};
  }

  /// How far along the line a point lies.
  PIXELTRACK_HD float advance(const Position<float>& point) const {
    return (point.x - at.x) * xy.x + (point.y - at.y) * xy.y + (point.z - at.z) * z;
  }
  /// The square of a point's distance from the line.
  PIXELTRACK_HD float distance2(const Position<float>& point) const {
    const XY<float> step = {point.x - at.x, point.y - at.y};
    const XY<float> across = z * step - (point.z - at.z) * xy;
    return square(cross(xy, step)) + dot(across, across);
  }
};

/// Keeps the nearest hit of each module, and of those the nearest `kMostPickedUp`, in whatever order they are offered.
class NearestHits {
 public:
  struct Entry {
    float key;  ///< the squared distance
    std::int32_t number;
    std::int32_t hit;
    std::int32_t module;

    PIXELTRACK_HD bool comes_before(const Entry& other) const {
      return key < other.key || (key == other.key && number < other.number);
    }
  };

  PIXELTRACK_HD void offer(const Entry& entry) {
    int rival = count_;  // the entry that must make way: that of the same module, or else the farthest of a full list
    for (int i = 0; i < count_; ++i) rival = entries_[i].module == entry.module ? i : rival;
    rival = min(rival, kMostPickedUp - 1);
    if (rival < count_ && !entry.comes_before(entries_[rival])) return;
    count_ = max(count_, rival + 1);
    insert(entry, rival);
  }

  /// Adds the track's own hit, and sorts all by `advance`.
  template <class Store>
  PIXELTRACK_HD ReachedHits along(const Tangent& tangent, int own_hit, const Store& store) {
    if (count_ == 0) return {1, {own_hit}};
    entries_[count_] = {0, store.number(own_hit), own_hit, 0};
    ReachedHits reached = {count_ + 1, {}};
    for (int i = 0; i < reached.count; ++i) {
      Entry entry = entries_[i];
      if (entry.hit != own_hit) entry.key = tangent.advance(store.point(entry.hit).at);
      insert(entry, i);
    }
    for (int i = 0; i < reached.count; ++i) reached.hits[i] = entries_[i].hit;
    return reached;
  }

 private:
  /// Overwrites `place`, and keeps the entries up to there in order.
  PIXELTRACK_HD void insert(const Entry& entry, int place) {
    for (; place > 0 && entry.comes_before(entries_[place - 1]); --place) entries_[place] = entries_[place - 1];
    entries_[place] = entry;
  }

  std::array<Entry, kMostPickedUp + 1> entries_ = {};
  int count_ = 0;
};

/// What a track reaches on the layer of its hit `i`. `q_over_pt` is that of its fit.
template <class Store>
PIXELTRACK_HD ReachedHits reach_hits(Path path, int i, float q_over_pt, const Store& store,
                                     const MethodSettings& settings) {
  if (!settings.picks_up_hits()) return {1, {path.hit(i)}};
  const PickUpSettings& limits = settings.selection.pick_up;
  const SpacePoint<float> own = store.point(path.hit(i));
  const Tangent tangent = Tangent::at_hit(path, i, q_over_pt * settings.field, store);
  const PickUpWindow window = PickUpWindow::around(own, store.bin_start, limits);
  const float max_distance2 = square(limits.max_distance);
  NearestHits nearest;
  for (int range = 0; range < 2; ++range) {
    for (int place = window.begin[range]; place < window.end[range]; ++place) {
      const int hit = store.hit_at(place);
      const SpacePoint<float> other = store.point(hit);
      const float distance2 = tangent.distance2(other.at);
      if (!all_of(distance2 <= max_distance2, other.module != own.module)) continue;
      if (abs(wrap_to_16_bits(other.iphi - own.iphi)) > limits.max_delta_iphi) continue;
      nearest.offer({distance2, store.number(hit), hit, other.module});
    }
  }
  return nearest.along(tangent, path.hit(i), store);
}

}  // namespace pixeltrack
