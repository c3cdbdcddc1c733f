// From fragments to hits, one readout group at a time so that its pixels and clusters stay in the first-level cache,
// and then into the order of the hits' azimuths.
#include "backends/cpu/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// A `Cluster` in each lane.
struct Clusters {
  std::array<Ints, Cluster::kWidth> maxima;
  std::array<Ints, Cluster::kWidth> charges;

  PIXELTRACK_HD ClusterExtent<Ints> rows() const {
    return {PixelAddress::row(maxima[0] ^ Cluster::kRow), PixelAddress::row(maxima[1]), charges[0], charges[1]};
  }
  PIXELTRACK_HD ClusterExtent<Ints> columns() const {
    return {PixelAddress::column(maxima[2] ^ Cluster::kColumn), PixelAddress::column(maxima[3]), charges[2],
            charges[3]};
  }
};

template <class Real>
struct HitInModule {
  MeasuredHit<Real> hit;
  IntOf<Real> module;
};

/// In the order of their clusters.
struct UnsortedHits {
  Array<StoredHit<float>> stored;
  std::int32_t* key;  ///< `AzimuthBins::key`
  float largest_z = 0;
};

/// Appends a group's hits, to the result too if `Report`.
template <bool Report>
[[gnu::noinline]] void measure(const Tables& tables, Array<Cluster> clusters, const KeptClusters kept,
                               BeamSpot beam_spot, UnsortedHits& hits, Result& result) {
  const int count = kept.cluster.size;
  StoredHit<float>* const stored = hits.stored.end();
  std::int32_t* const keys = hits.key + hits.stored.size;
  const SensorSizes sizes = tables.conditions.readout->sensors;
  const ClusterSettings settings = tables.settings.clusters;
  pad_indices(kept.cluster.data, count);
  pad_indices(kept.module, count);
  Floats largest_z = hits.largest_z;
  for (int i = 0; i < count; i += kLanes) {
    const auto cluster = gather<Clusters>(clusters.data, &kept.cluster[i]);
    const auto sensor = gather<Sensor<Floats>>(tables.sensors.data, kept.module + i);
    const MeasuredHit<Floats> hit = measure_hit(cluster.rows(), cluster.columns(), sensor, sizes, beam_spot, settings);
    const Ints module = load(kept.module + i);
    const SpacePoint<Floats> point = make_space_point(hit, sensor.layer, module, tables.settings.ideal_conditions);
    store_records(StoredHit<Floats>::make(point, hit.local_x.variance, hit.local_y.variance, load(kept.rank + i)),
                  stored + i);
    store(AzimuthBins::key(sensor.layer, hit.iphi), keys + i);
    largest_z = max(largest_z, abs(hit.position.z));
    if constexpr (Report) {
      std::array<HitInModule<float>, kLanes> lanes;
      store_records(HitInModule<Floats>{hit, module}, lanes.data());
      for (int lane = 0; lane < min(kLanes, count - i); ++lane) {
        result.hits.push_back(make_hit(lanes[lane].hit, lanes[lane].module, clusters[kept.cluster[i + lane]].charge()));
      }
    }
  }
  hits.stored.size += count;
  hits.largest_z = largest(largest_z);
}

/// Leaves the keys in disorder.
[[gnu::noinline]] Hits sort_by_azimuth(Arena& arena, const UnsortedHits& from, Array<int> hits_by_module) {
  const int count = from.stored.size;
  const Hits hits = {arena.array<StoredHit<float>>(count), arena.array<int>(kModules),
                     arena.zeros<int>(AzimuthBins::kKeys + 1), from.largest_z};
  std::copy(hits_by_module.begin(), hits_by_module.end(), hits.first_number.begin());
  running_sums(hits.first_number);

  // Filling moves each bin's start to its end, which is the start of the next.
  const Array<int> next = {hits.bin_start.data + 1, AzimuthBins::kKeys};
  const Array<std::int32_t> places = {from.key, count};
#pragma GCC unroll 4
  for (const std::int32_t key : places) ++next[key];
  running_sums(next);
#pragma GCC unroll 4
  for (std::int32_t& key : places) key = next[key]++;
  pad_indices(places.data, count);
  const StoredHit<float>* const unsorted = from.stored.data;
  StoredHit<float>* const sorted = hits.stored.data;
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    __builtin_prefetch(sorted + places[i + kLanes], 1);
    sorted[places[i]] = unsorted[i];
  }
  return hits;
}

/// Starts to load what the stages will read of a group. g++ would drop a call, as having no effect.
PIXELTRACK_HD void prefetch_group(const Tables& tables, const ReadoutGroup& group, const Payloads& payloads) {
  constexpr std::size_t kCacheLine = 64;
  const int fed = group.feds.front();
  const auto* const chips = reinterpret_cast<const std::byte*>(&tables.chips[fed]);
  for (std::size_t i = 0; i < sizeof(ChipEntries); i += kCacheLine) __builtin_prefetch(chips + i);
  for (const int module : group.modules) {
    __builtin_prefetch(&tables.sensors[module].x);
    __builtin_prefetch(&tables.sensors[module].layer);
  }
  constexpr std::size_t kMostBytes = 1024;  // the processor takes over from there
  const Payload& payload = payloads.of_fed[fed];
  const std::size_t bytes = std::min(payload.words * sizeof(std::int32_t), kMostBytes);
  for (std::size_t i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(payload.bytes + i);
}

int most_words_in_a_group(const Tables& tables, const Payloads& payloads) {
  int most = 0;
  for (const ReadoutGroup& group : tables.groups) {
    int words = 0;
    for (const int fed : group.feds) words += static_cast<int>(payloads.of_fed[fed].words);
    most = max(most, words);
  }
  return most;
}

}  // namespace

Hits find_hits(const Context& context, const Event& event, Result& result) {
  const Tables& tables = context.tables;
  Arena& scratch = context.scratch;
  FaultCounts faults = {};
  const Payloads payloads = find_payloads(event.fragments, tables.feds, faults);
  check_limit(Limit::kWords, payloads.words, tables.limits);
  const int words = static_cast<int>(payloads.words);
  context.checkpoints.pass(words + 1);
  const BeamSpot beam_spot = event.beam_spot.value_or(tables.conditions.beam_spot);

  const Arena::Scope scope(scratch);
  const ModuleTally tally(scratch);
  UnsortedHits unsorted = {{scratch.array<StoredHit<float>>(words).data}, scratch.array<std::int32_t>(words).data};
  // Memory is asked for a group's words two groups ahead, and for its gains one group ahead.
  LocatedWords located(scratch, most_words_in_a_group(tables, payloads));
  const std::size_t groups = tables.groups.size();
  if (groups > 0) locate(context, tables.groups[0], payloads, located);
  for (std::size_t g = 0; g < groups; ++g) {
    const ReadoutGroup& group = tables.groups[g];
    const Arena::Scope group_scope(scratch);
    Pixels pixels = unpack(context, group, payloads, located, faults);
    if (g + 1 < groups) locate(context, tables.groups[g + 1], payloads, located);
    if (g + 2 < groups) prefetch_group(tables, tables.groups[g + 2], payloads);
    context.stopwatch.lap("unpack");
    const Array<int> labels = scratch.array<int>(pixels.size);
    const FoundClusters clusters = find_clusters(context, group, pixels, labels, located, faults);
    const KeptClusters kept = keep_clusters(context, group, clusters, tally);
    check_limit(Limit::kHits, unsorted.stored.size + kept.cluster.size, tables.limits);
    if (event.products.pixels) report_pixels(scratch, group, pixels, labels, kept, unsorted.stored.size, result);
    context.stopwatch.lap("clusters");
    (event.products.hits ? measure<true> : measure<false>)(tables, clusters.all, kept, beam_spot, unsorted, result);
    context.stopwatch.lap("hits");
    context.checkpoints.pass(pixels.size);
  }
  const Hits hits = sort_by_azimuth(context.arena, unsorted, tally.hits);

  if (event.products.hits || event.products.pixels) {
    const Array<int> numbers = scratch.array<int>(hits.stored.size);
    for (int i = 0; i < numbers.size; ++i) numbers[i] = hits.number(unsorted.stored[i]);
    renumber_hits(scratch, numbers, result);
  }
  report_faults(faults, result);
  for (const bool is_lit : tally.lit) result.counts.modules += static_cast<int>(is_lit);
  result.counts.words = words;
  result.counts.hits = hits.stored.size;
  return hits;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
