// From clusters to hits, and their order in azimuth.
#pragma once

#include "engine/kernels/raw/pixel_kernels.h"
#include "engine/kernels/tracking/searches.h"
#include "engine/physics/workload.h"

namespace pixeltrack::kernels {

struct NumberHits : ForEachEvent {
  static constexpr const char* kName = "number_hits";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& /*batch*/, const EventView& event) {
    team.scan(event.pixels.tile_first_hit.data, event.pixels.tile_first_hit.size);
    const int modules = team.scan(event.pixels.module_lit.data, kModules);
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA { event.tally->modules = modules; });
  }
};

PIXELTRACK_HD int hit_of_cluster(const EventView& event, const Cluster& cluster) {
  return event.pixels.tile_first_hit[cluster.tile] + cluster.rank_in_tile;
}

struct MakeHits : ForEachHit {
  static constexpr const char* kName = "make_hits";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const Constants& constants = *batch.constants;
    const HitArrays& hits = event.hits;
    const Cluster cluster = hits.clusters[i];
    const ClusterExtents extents = hits.extents[i];
    const int module = cluster.module;
    const Sensor<float>& sensor = constants.sensors[module];
    const int layer = sensor.layer;
    const MeasuredHit<float> measured = measure_hit(extents.rows, extents.columns, sensor, constants.sensor_sizes,
                                                    event.beam_spot, constants.settings.clusters);

    const int hit = hit_of_cluster(event, cluster);
    hits.points.put(hit, {make_space_point(measured, layer, module, constants.settings.ideal_conditions)});
    hits.variances.put(hit, {measured.local_x.variance, measured.local_y.variance});
    hits.place_in_bin[hit] = atomics.add(hits.bin_start[AzimuthBins::key(layer, measured.iphi)], 1);
    const std::int32_t z = to_bits(abs(measured.position.z));
    if (z > atomics.load(event.tally->largest_z)) atomics.max(event.tally->largest_z, z);
    if (hits.output.size > 0) hits.output[hit] = make_hit(measured, module, cluster.charge);
  }
};

struct ListPixels {
  static constexpr const char* kName = "list_pixels";
  static constexpr Items kItems = Items::kListedPixels;
  static PIXELTRACK_HD int count(const EventView& event) {
    return event.tally->hits <= event.hits.clusters.size ? event.pixels.output.size : 0;
  }

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& /*batch*/, const EventView& event,
                                int i) {
    const PixelArrays& pixels = event.pixels;
    if (i >= pixels.module_start[kModules]) {
      pixels.output[i] = {};
      return;
    }
    const DecodedPixel pixel = pixels.grouped[i];
    const int cluster = pixels.cluster[i];
    pixels.output[i] = {static_cast<std::uint16_t>(PixelPlace::module(pixel.address)),
                        static_cast<std::uint16_t>(PixelPlace::column(pixel.address)),
                        static_cast<std::uint8_t>(PixelPlace::row(pixel.address)),
                        pixel.adc,
                        pixel.charge,
                        cluster < 0 ? -1 : hit_of_cluster(event, event.hits.clusters[cluster])};
  }
};

/// Also measures the search for links.
struct BinHits : ForEachEvent {
  static constexpr const char* kName = "bin_hits";

  using Shared = SectorCounts;

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    SectorCounts& counts = team.template shared<Shared>();
    const Span<std::int32_t> bin_start = event.hits.bin_start;
    team.scan(bin_start.data, AzimuthBins::kKeys + 1);
    team.for_each(kLayers * kSectors, [&](int i) PIXELTRACK_LAMBDA {
      const int layer = i / kSectors;
      counts[layer][i % kSectors] = hits_in_sector(&bin_start[AzimuthBins::first_key(layer)], i % kSectors);
    });
    team.for_each(kLayers * kSectors, [&](int i) PIXELTRACK_LAMBDA {
      const SearchSize size = measure_search(counts, i / kSectors, i % kSectors, batch.constants->settings);
      team.atomics.add(event.tally->hit_triples, size.hit_triples);
      team.atomics.add(event.tally->link_steps, LinkSteps::kPerCandidate * size.candidates);
    });
  }
};

/// Also counts each hit's searches. An event that is already known to be too much work gets none.
struct SortHits : ForEachHit {
  static constexpr const char* kName = "sort_hits";

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& batch, const EventView& event, int i) {
    const Constants& constants = *batch.constants;
    const HitArrays& hits = event.hits;
    const Point point = hits.points[i];
    const SortedHit hit = {in_rz(point), i, static_cast<std::int16_t>(point.iphi),
                           static_cast<std::uint8_t>(point.layer),
                           is_too_short_for_disk(point.shape_size, point.layer, constants.settings.doublets.shape)};
    const bool is_searched = constants.pairs.is_middle_layer[point.layer] &&
                             event.tally->hit_triples <= constants.limits.hit_triples &&
                             event.tally->link_steps <= constants.limits.link_steps;
    const int searches = is_searched ? SearchGrid(constants, event, hit).size() : 0;
    const int place = hits.bin_start[AzimuthBins::key(point.layer, point.iphi)] + hits.place_in_bin[i];
    hits.sorted.put(place, hit);
    hits.first_search[place] = searches;
  }
};

}  // namespace pixeltrack::kernels
