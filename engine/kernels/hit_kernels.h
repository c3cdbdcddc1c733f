// From clusters to hits, and their order in azimuth.
#pragma once

#include "engine/kernels/pixel_kernels.h"

namespace pixeltrack::kernels {

struct ForEachEvent {
  static constexpr Items kItems = Items::kEvents;
};

struct ForEachHit {
  static constexpr Items kItems = Items::kHits;
  static PIXELTRACK_HD int count(const EventView& event) { return event.hit_count(); }
};

struct NumberHits : ForEachEvent {
  static constexpr const char* kName = "number_hits";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& /*batch*/, const EventView& event) {
    team.scan(event.pixels.bucket_start.data, kHitBuckets);
  }
};

struct MakeHits : ForEachHit {
  static constexpr const char* kName = "make_hits";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const Constants& constants = *batch.constants;
    const PixelArrays& pixels = event.pixels;
    const int root = event.hits.root[i];
    ClusterExtent<std::int32_t> rows = {kModuleRows, -1, 0, 0};
    ClusterExtent<std::int32_t> columns = {kModuleColumns, -1, 0, 0};
    std::uint64_t charge = 0;
    for (int p = pixels.of_cluster.begin(root); p != Chains::kEnd; p = pixels.of_cluster.next[p]) {
      extend(rows, PixelPlace::row(pixels.address[p]), pixels.charge[p]);
      extend(columns, PixelPlace::column(pixels.address[p]), pixels.charge[p]);
      charge += pixels.charge[p];
    }
    const int module = PixelPlace::module(pixels.address[root]);
    const Sensor<float>& sensor = constants.sensors[module];
    const MeasuredHit<float> measured =
        measure_hit(rows, columns, sensor, constants.sensor_sizes, event.beam_spot, constants.settings.clusters);

    const HitArrays& hits = event.hits;
    const int hit = pixels.hit[root] = hit_number(pixels, root);
    hits.points[hit] = make_space_point(measured, sensor.layer, module, constants.settings.ideal_conditions);
    hits.variances[hit] = {measured.local_x.variance, measured.local_y.variance};
    hits.place_in_bin[hit] = atomics.add(hits.bin_start[AzimuthBins::key(sensor.layer, measured.iphi)], 1);
    if (hits.output.size > 0) hits.output[hit] = make_hit(measured, module, charge);
  }

  static PIXELTRACK_HD void extend(ClusterExtent<std::int32_t>& extent, int index, int charge) {
    if (index <= extent.low) extent.low_charge = charge + (index == extent.low ? extent.low_charge : 0);
    if (index >= extent.high) extent.high_charge = charge + (index == extent.high ? extent.high_charge : 0);
    extent.low = min(extent.low, index);
    extent.high = max(extent.high, index);
  }

  static PIXELTRACK_HD int hit_number(const PixelArrays& pixels, int root) {
    const std::int32_t address = pixels.address[root];
    const int bucket = PixelPlace::bucket(address);
    int number = pixels.bucket_start[bucket];
    for (int other = pixels.kept_roots.begin(bucket); other != Chains::kEnd; other = pixels.kept_roots.next[other]) {
      number += pixels.address[other] < address ? 1 : 0;
    }
    return number;
  }
};

/// Also finds whether the search for links would be too much work.
struct BinHits : ForEachEvent {
  static constexpr const char* kName = "bin_hits";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const HitArrays& hits = event.hits;
    team.scan(hits.bin_start.data, AzimuthBins::kKeys + 1);
    team.for_each(kLayers * kSectors, [&](int i) PIXELTRACK_LAMBDA {
      const int layer = i / kSectors;
      hits.sector_counts[0][layer][i % kSectors] =
          hits_in_sector(&hits.bin_start[AzimuthBins::first_key(layer)], i % kSectors);
    });
    team.for_each(kLayers * kSectors, [&](int i) PIXELTRACK_LAMBDA {
      hits.sector_triples[i] =
          count_hit_triples(hits.sector_counts[0], i / kSectors, i % kSectors, batch.constants->settings);
    });
    team.for_each(kSectors, [&](int sector) PIXELTRACK_LAMBDA {
      for (int layer = 1; layer < kLayers; ++layer)
        hits.sector_triples[sector] += hits.sector_triples[layer * kSectors + sector];
    });
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA {
      std::int64_t triples = 0;
      for (int sector = 0; sector < kSectors; ++sector) triples += hits.sector_triples[sector];
      event.tally->too_many_hit_triples = triples > batch.constants->limits.hit_triples ? 1 : 0;
    });
  }
};

struct SortHits : ForEachHit {
  static constexpr const char* kName = "sort_hits";

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& /*batch*/, const EventView& event,
                                int i) {
    const HitArrays& hits = event.hits;
    const SpacePoint<float>& point = hits.points[i];
    const int start = hits.bin_start[AzimuthBins::key(point.layer, point.iphi)];
    hits.sorted[start + hits.place_in_bin[i]] = {in_rz(point), i};
  }
};

}  // namespace pixeltrack::kernels
