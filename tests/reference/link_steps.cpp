// Counts the work of the search for links as `limits.link_steps` defines it, by trying all pairs of hits.
#include <algorithm>
#include <cmath>

#include "engine/physics/partners.h"
#include "engine/physics/workload.h"
#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

using Point = SpacePoint<float>;

int sector_of(const Point& point) {
  return (point.iphi & 0xFFFF) / kSectorWidth;
}

bool is_in_reach(const Point& middle, const Point& other, const LayerPair& pair) {
  const int apart = std::abs(sector_of(middle) - sector_of(other));
  return std::min(apart, kSectors - apart) <= std::ceil(pair.max_delta_iphi / double{kSectorWidth});
}

bool is_in_window(const Point& middle, const Point& other, const LayerPair& pair) {
  const auto window = AzimuthBins::window(middle.iphi, pair.max_delta_iphi);
  const int bin = AzimuthBins::key(0, other.iphi);
  return (bin < window.first ? bin + AzimuthBins::kCount : bin) < window.end;
}

/// What a middle hit finds on one side.
struct Found {
  std::int64_t candidates = 0;
  std::vector<std::pair<int, int>> intervals;
};

Found look_around(const Point& middle, Side side, const std::vector<Point>& points, const SlopeFilter& filter,
                  const Detector& detector, const ReconstructionSettings& settings) {
  Found found;
  for (const LayerPair& pair : settings.pairs) {
    if (!settings.uses(pair) || (side == kInward ? pair.outer : pair.inner) != middle.layer) continue;
    const PairCuts<float> cuts = cuts_of(pair, detector, settings);
    for (const Point& other : points) {
      if (other.layer != (side == kInward ? pair.inner : pair.outer)) continue;
      found.candidates += is_in_reach(middle, other, pair) ? 1 : 0;
      const Point& inner = side == kInward ? other : middle;
      const Point& outer = side == kInward ? middle : other;
      const Neighbour neighbour = {cuts.window, other.layer, cuts.max_size_difference, cuts.min_size};
      if (!is_in_window(middle, other, pair) || !are_partners(inner, outer, neighbour, settings.doublets)) continue;
      const auto interval = filter.interval(outer.at.r - inner.at.r, outer.at.z - inner.at.z);
      found.intervals.emplace_back(truncate(interval.low), truncate(interval.high));
    }
  }
  return found;
}

}  // namespace

std::int64_t count_link_steps(std::span<const Hit> hits, const Detector& detector,
                              const ReconstructionSettings& settings) {
  std::vector<Point> points;
  float largest_z = 0;
  for (const Hit& hit : hits) {
    points.push_back(space_point(hit, detector, settings));
    largest_z = std::max(largest_z, std::abs(hit.z));
  }
  std::int64_t steps = 0;
  for (const Point& middle : points) {
    const auto pair_with = [&](std::int32_t LayerPair::*end) {
      return std::ranges::find_if(
          settings.pairs, [&](const LayerPair& pair) { return settings.uses(pair) && pair.*end == middle.layer; });
    };
    const auto outward = pair_with(&LayerPair::inner);
    if (outward == settings.pairs.end() || pair_with(&LayerPair::outer) == settings.pairs.end()) continue;
    const SlopeFilter filter =
        SlopeFilter::make(cuts_of(*outward, detector, settings).theta, largest_z, settings.links);
    const Found inner = look_around(middle, kInward, points, filter, detector, settings);
    const Found outer = look_around(middle, kOutward, points, filter, detector, settings);
    steps += LinkSteps::kPerCandidate * (inner.candidates + outer.candidates);
    for (const auto& [low, high] : inner.intervals) {
      for (const auto& [other_low, other_high] : outer.intervals)
        steps += LinkSteps::kPerPairing + (low <= other_high && other_low <= high ? LinkSteps::kPerOverlap : 0);
    }
  }
  return steps;
}

}  // namespace pixeltrack::reference
