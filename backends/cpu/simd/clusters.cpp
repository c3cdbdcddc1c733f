// From pixels to clusters, one readout group at a time so that its pixels stay in the first-level cache.
//
// A sweep over the columns remembers the latest pixel in each row. A pixel's earlier neighbours are then among three
// of those, whatever the order within a column. It joins one of them, and only where it bridges two is there a merge.
#include "backends/cpu/simd/stages.h"

#include "engine/physics/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

class Labeller {
 public:
  Labeller(Arena& scratch, int modules)
      : scratch_(scratch), latest_(scratch.filled<int>((modules << PixelAddress::kModuleShift) + 1, -1).data + 1) {}

  /// Gives each pixel the number of its cluster, in the order of their first columns, and returns how many there are.
  /// Returns nothing if a pixel is repeated.
  std::optional<int> label(const GroupPixels& group, Array<int> labels) {
    if (!find_parents(group, labels)) return std::nullopt;
    int clusters = 0;
    for (int i = 0; i < labels.size; ++i) {
      const int parent = labels[i];
      labels[i] = clusters;
      labels[i] = labels[parent];
      clusters += static_cast<int>(parent == i);
    }
    return clusters;
  }

 private:
  struct Bridge {
    int from;
    int to;
  };

  /// Makes each cluster a tree in which parents come before their children.
  bool find_parents(const GroupPixels& group, Array<int> parent) {
    const Arena::Scope scope(scratch_);
    const Array<Bridge> bridges = scratch_.array<Bridge>(parent.size);
    const PackedPixel* const pixels = group.pixels.data;
    const int* const column_start = group.column_start;
    const int base = base_;
    base_ += parent.size;
    int bridge_count = 0;
    int repeats = -1;
    for (int i = 0; i < parent.size; ++i) {
      const std::int32_t address = pixels[i].address;
      int* const latest = latest_ + PixelAddress::line(address);
      const int below = latest[-1] - base;
      const int level = latest[0] - base;
      const int above = latest[1] - base;
      latest[0] = base + i;
      const int* const start = column_start + PixelAddress::column(address);
      const int first_in_touch = start[-1];
      const int nearest = max(max(below, above), level);
      parent[i] = nearest >= first_in_touch ? nearest : i;
      // With a neighbour in its own row, those above and below are joined already.
      const int other = min(below, above);
      bridges[bridge_count] = {i, other};
      bridge_count += static_cast<unsigned>(~(other - first_in_touch) & (level - first_in_touch)) >> 31;
      repeats &= level - start[0];
    }
    for (int i = 0; i < bridge_count; ++i) {
      const int a = root_of(parent, bridges[i].from);
      const int b = root_of(parent, bridges[i].to);
      parent[max(a, b)] = min(a, b);
    }
    return repeats < 0;
  }

  static int root_of(Array<int> parent, int pixel) {
    while (parent[pixel] != pixel) pixel = parent[pixel] = parent[parent[pixel]];
    return pixel;
  }

  Arena& scratch_;
  int* latest_;   ///< by `PixelAddress::line`: `base_` plus the index of a pixel
  int base_ = 0;  ///< rises from group to group, so that `latest_` needs no clearing
};

void remove_repeats(GroupPixels& group, FaultCounts& faults) {
  group.pixels = drop_repeated_pixels(group.pixels, faults);
  Array<int> starts = {group.column_start, kModuleColumns};
  std::memset(starts.data, 0, starts.size * sizeof(int));
  for (const PackedPixel pixel : group.pixels) ++starts[PixelAddress::column(pixel.address)];
  counts_to_starts(starts);
}

void sum_clusters(Array<PackedPixel> pixels, Array<int> labels, Array<Cluster> clusters) {
  constexpr int kRow = PixelAddress::kRowBits;
  constexpr int kColumn = PixelAddress::kColumnBits;
  std::memset(static_cast<void*>(clusters.data), 0, clusters.size * sizeof(Cluster));
  for (int i = 0; i < pixels.size; ++i) {
    const PackedPixel pixel = pixels[i];
    Cluster& cluster = clusters[labels[i]];
    const Int4 own = (pixel.address & Int4{kRow, kRow, kColumn, kColumn}) ^ Int4 { kRow, 0, kColumn, 0 };
    const Int4 edges = own > cluster.edges ? own : cluster.edges;
    cluster.edge_charges = (cluster.edge_charges & (cluster.edges == edges)) + (pixel.charge() & (own == edges));
    cluster.edges = edges;
    cluster.charge += pixel.charge();
    cluster.inverted_first = max(cluster.inverted_first, pixel.address ^ INT32_MAX);
  }
}

/// Marks the modules of the new clusters as lit, and lists the clusters that become hits.
void keep_clusters(const Context& context, const ReadoutGroup& group, int count, Array<bool> lit, Clusters& clusters) {
  const ClusterSettings settings = context.tables.settings.clusters;
  const std::int32_t* const modules = group.modules.data();
  const int begin = clusters.all.size;
  int kept = clusters.kept.size;
  for (int i = begin; i < begin + count; ++i) {
    const Cluster& cluster = clusters.all[i];
    const std::int32_t first = cluster.inverted_first ^ INT32_MAX;
    const int module = modules[PixelAddress::module_in_group(first)];
    lit[module] = true;
    clusters.kept[kept] = ClusterKey::make(module, PixelAddress::column(first), PixelAddress::row(first), i);
    kept += static_cast<int>(has_enough_charge(cluster.charge, module, settings));
  }
  clusters.all.size += count;
  clusters.kept.size = kept;
}

}  // namespace

Clusters find_clusters(const Context& context, const Payloads& payloads, FaultCounts& faults, Result* pixels_to) {
  const int words = static_cast<int>(payloads.words);
  Clusters clusters = {{context.arena.array<Cluster>(words).data, 0}, {context.arena.array<ClusterKey>(words).data, 0}};
  const Arena::Scope scope(context.scratch);
  const Array<bool> lit = context.scratch.zeros<bool>(kModules);
  Labeller labeller(context.scratch, context.tables.most_modules_in_group);

  for (const ReadoutGroup& group : context.tables.groups) {
    const Arena::Scope group_scope(context.scratch);
    GroupPixels unpacked = unpack(context, group, payloads, faults);
    context.stopwatch.lap("unpack");
    Array<int> labels = context.scratch.array<int>(unpacked.pixels.size);
    std::optional<int> count;
    while (!(count = labeller.label(unpacked, labels))) {
      remove_repeats(unpacked, faults);
      labels.size = unpacked.pixels.size;
    }
    if (pixels_to != nullptr) report_pixels(group, unpacked.pixels, labels, clusters.all.size, *pixels_to);
    sum_clusters(unpacked.pixels, labels, {clusters.all.end(), *count});
    keep_clusters(context, group, *count, lit, clusters);
    context.stopwatch.lap("clusters");
  }
  for (const bool is_lit : lit) clusters.lit_modules += static_cast<int>(is_lit);
  return clusters;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
PIXELTRACK_END_ISA;
