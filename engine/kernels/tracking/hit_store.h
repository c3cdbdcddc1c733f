// The store of hits that both front ends fill, and its order in azimuth. Later kernels cannot tell which front end ran.
#pragma once

#include "engine/kernels/kinds.h"
#include "engine/kernels/tracking/searches.h"
#include "engine/physics/workload.h"

namespace pixeltrack::kernels {

/// `hit` is the hit's number in the result.
PIXELTRACK_HD void store_hit(const Atomics auto& atomics, const EventView& event, int hit,
                             const SpacePoint<float>& point, XY<float> variances) {
  const HitArrays& hits = event.hits;
  hits.points.put(hit, {point});
  hits.variances.put(hit, variances);
  hits.place_in_bin[hit] = atomics.add(hits.bin_start[AzimuthBins::key(point.layer, point.iphi)], 1);
  const std::int32_t z = to_bits(abs(point.at.z));
  if (z > atomics.load(event.tally->largest_z)) atomics.max(event.tally->largest_z, z);
}

/// The front end for an event that came as hits. It runs after the one for raw data, which has then seen no hits.
struct LoadHits {
  static constexpr const char* kName = "load_hits";
  static constexpr Items kItems = Items::kInputHits;
  static PIXELTRACK_HD int count(const EventView& event) { return event.hits.input.size; }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const Constants& constants = *batch.constants;
    const InputHit hit = event.hits.input[i];
    store_hit(atomics, event, i,
              make_space_point(hit, constants.modules[hit.module], constants.settings.ideal_conditions),
              {hit.var_x, hit.var_y});
    if (i == 0) event.tally->hits = count(event);
  }
};

/// Turns the bins' counts into their starts, and measures the search for links.
struct BinHits : ForEachEvent {
  static constexpr const char* kName = "bin_hits";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const CutTables& cuts = batch.constants->cuts;
    const Span<std::int32_t> bin_start = event.hits.bin_start;
    team.scan(bin_start.data, bin_start.size);
    team.for_each(cuts.layer_count, [&](int layer) PIXELTRACK_LAMBDA {
      event.tally->layer_hits[layer] =
          bin_start[AzimuthBins::first_key(layer + 1)] - bin_start[AzimuthBins::first_key(layer)];
    });
    if (event.stops_after_hits) return;
    team.for_each(cuts.layer_count * kSectors, [&](int i) PIXELTRACK_LAMBDA {
      const SearchSize size = measure_search(bin_start.data, i / kSectors, i % kSectors, cuts);
      team.atomics.add(event.tally->hit_triples, size.hit_triples);
      team.atomics.add(event.tally->link_steps, LinkSteps::kPerCandidate * size.candidates);
    });
  }
};

/// Puts each hit into its bin, and counts its searches. An event that is already known to be too much work gets none.
struct SortHits : ForEachHit {
  static constexpr const char* kName = "sort_hits";

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& batch, const EventView& event, int i) {
    const Constants& constants = *batch.constants;
    const HitArrays& hits = event.hits;
    const Point point = hits.points[i];
    const LayerCuts layer = constants.cuts.layers[point.layer];
    static_assert(kHitNumberBits < 24, "`SortedHit::hit` has no more");
    const SortedHit hit = {in_rz(point), i, point.layer, static_cast<std::int16_t>(point.iphi),
                           static_cast<std::int16_t>(point.shape_size)};
    const bool is_searched = layer.is_middle && !event.stops_after_hits &&
                             event.tally->hit_triples <= constants.limits.hit_triples &&
                             event.tally->link_steps <= constants.limits.link_steps;
    const int searches = is_searched ? SearchGrid(constants, event, hit).size() : 0;
    const int place = hits.bin_start[AzimuthBins::key(point.layer, point.iphi)] + hits.place_in_bin[i];
    hits.sorted.put(place, hit);
    hits.first_search[place] = searches;
  }
};

}  // namespace pixeltrack::kernels
