#include "backends/cpu/raw/clusters.h"

#include <algorithm>

#include "engine/phase1/calibration.h"

namespace pixeltrack::cpu {

KeptClusters::KeptClusters(Arena& arena, int capacity) : edge(), edge_charge() {
  const int stride = column_stride(capacity);
  module_in_group = arena.array<std::int32_t>((2 * Cluster::kEdges + 2) * stride).data;
  std::int32_t* next = cluster = module_in_group + stride;
  for (std::int32_t*& column : edge) column = next += stride;
  for (std::int32_t*& column : edge_charge) column = next += stride;
}

void keep_large_clusters(Arena& scratch, const ReadoutGroup& group, Pixels pixels, Array<int> labels,
                         const ClusterSettings& settings, FoundClusters& found) {
  // Of each `Cluster`, only the first address is sure to be right.
  struct Edges {
    std::array<std::int32_t, Cluster::kEdges> at;
    std::array<std::int32_t, Cluster::kEdges> charge;
  };
  const Array<std::uint64_t> charges = scratch.zeros<std::uint64_t>(found.all.size);
  const Arena::Scope scope(scratch);
  const Array<Edges> edges = scratch.zeros<Edges>(found.all.size);
  for (Edges& own : edges) own.at = {INT32_MAX, -1, INT32_MAX, -1};
  for (int i = 0; i < pixels.size; ++i) {
    const int row = PixelAddress::row(pixels[i].address);
    const int column = PixelAddress::column(pixels[i].address);
    const std::array at = {row, row, column, column};
    Edges& own = edges[labels[i]];
    for (int edge = 0; edge < Cluster::kEdges; ++edge) {
      if (Cluster::kInverted[edge] != 0 ? at[edge] < own.at[edge] : at[edge] > own.at[edge]) {
        own.at[edge] = at[edge];
        own.charge[edge] = 0;
      }
      own.charge[edge] += at[edge] == own.at[edge] ? pixels[i].charge() : 0;
    }
    charges[labels[i]] += pixels[i].charge();
  }

  found.charges = charges.data;
  KeptClusters& kept = found.kept;
  kept.count = 0;
  for (int i = 0; i < found.all.size; ++i) {
    const int module = PixelAddress::module_in_group(found.all[i].first_address());
    if (!has_enough_charge(found.charge(i), group.modules[module], settings)) continue;
    for (int edge = 0; edge < Cluster::kEdges; ++edge) {
      kept.edge[edge][kept.count] = edges[i].at[edge];
      kept.edge_charge[edge][kept.count] = edges[i].charge[edge];
    }
    kept.module_in_group[kept.count] = module;
    kept.cluster[kept.count++] = i;
  }
}

void report_pixels(Arena& scratch, const ReadoutGroup& group, Pixels pixels, Array<int> labels,
                   const FoundClusters& found, int first_hit, Result& result) {
  const Arena::Scope scope(scratch);
  const Array<int> hit_of_label = scratch.filled<int>(pixels.size, -1);
  for (int i = 0; i < found.kept.count; ++i) hit_of_label[found.kept.cluster[i]] = first_hit + i;
  for (int i = 0; i < pixels.size; ++i) {
    const PackedPixel pixel = pixels[i];
    result.pixels.push_back(
        {.module = static_cast<std::uint16_t>(group.modules[PixelAddress::module_in_group(pixel.address)]),
         .column = static_cast<std::uint16_t>(PixelAddress::column(pixel.address)),
         .row = static_cast<std::uint8_t>(PixelAddress::row(pixel.address)),
         .adc = static_cast<std::uint8_t>(pixel.adc()),
         .charge = static_cast<std::uint16_t>(pixel.charge()),
         .hit = hit_of_label[labels[i]]});
  }
}

void renumber_hits(Arena& scratch, const UnsortedHits& hits, Result& result) {
  const Arena::Scope scope(scratch);
  const Array<Hit> unsorted = scratch.array<Hit>(static_cast<int>(result.hits.size()));
  std::copy(result.hits.begin(), result.hits.end(), unsorted.begin());
  for (int i = 0; i < unsorted.size; ++i) result.hits[hits.number(i)] = unsorted[i];
  for (Pixel& pixel : result.pixels) pixel.hit = pixel.hit < 0 ? -1 : hits.number(pixel.hit);
  sort_pixels(result);
}

}  // namespace pixeltrack::cpu
