// From clusters to hits.
#pragma once

#include "engine/kernels/raw/pixel_kernels.h"
#include "engine/kernels/tracking/hit_store.h"

namespace pixeltrack::kernels {

/// Gives each tile the number of its first hit, counts the modules that have pixels, and lists the faults.
struct NumberHits : ForEachEvent {
  static constexpr const char* kName = "number_hits";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& /*batch*/, const EventView& event) {
    team.scan(event.pixels.tile_first_hit.data, event.pixels.tile_first_hit.size);
    const int modules = team.scan(event.pixels.module_lit.data, kModules);
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA { event.tally->modules = modules; });
    team.for_each(event.pixels.faults.size, [&](int counter) PIXELTRACK_LAMBDA {
      const std::int32_t count = event.pixels.faults[counter];
      if (count == 0) return;
      const int place = team.atomics.add(event.tally->fault_kinds, 1);
      if (place < Tally::kListedFaults) event.tally->faults[place] = {counter, count};
    });
  }
};

PIXELTRACK_HD int hit_of_cluster(const EventView& event, const Cluster& cluster) {
  return event.pixels.tile_first_hit[cluster.tile] + cluster.rank_in_tile;
}

struct MakeHits : ForEachHit {
  static constexpr const char* kName = "make_hits";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const Constants& constants = *batch.constants;
    const ReadoutConstants& readout = *constants.readout;
    const HitArrays& hits = event.hits;
    const Cluster cluster = event.pixels.clusters[i];
    const ClusterExtents extents = event.pixels.extents[i];
    const int module = cluster.module;
    const Sensor<float>& sensor = readout.sensors[module];
    const MeasuredHit<float> measured = measure_hit(extents.rows, extents.columns, sensor, readout.sensor_sizes,
                                                    event.beam_spot, constants.settings.clusters);

    const int hit = hit_of_cluster(event, cluster);
    store_hit(atomics, event, hit,
              make_space_point(measured, sensor.layer, module, constants.settings.ideal_conditions),
              {measured.local_x.variance, measured.local_y.variance});
    if (hits.output.size > 0) hits.output[hit] = make_hit(measured, module, cluster.charge);
    if (event.pixels.module_hits.size > 0) atomics.add(event.pixels.module_hits[module], 1);
  }
};

struct ListPixels {
  static constexpr const char* kName = "list_pixels";
  static constexpr Items kItems = Items::kListedPixels;
  static PIXELTRACK_HD int count(const EventView& event) {
    return event.tally->hits <= event.pixels.clusters.size ? event.pixels.output.size : 0;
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
                        cluster < 0 ? -1 : hit_of_cluster(event, event.pixels.clusters[cluster])};
  }
};

}  // namespace pixeltrack::kernels
