// From fragments to hits, one readout group at a time so that its pixels and clusters stay in the first-level cache,
// and then into the order of the hits' azimuths.
#include "backends/cpu/raw/simd/stages.h"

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

/// No two clusters touch, so at most every fourth pixel of a module is a hit.
constexpr int kRankBits = 15;
static_assert(kModuleRows * kModuleColumns / 4 <= 1 << kRankBits);

/// Appends a group's hits, to the result too if `Report`. For now, a hit's number is its module above its rank
/// in that module.
template <bool Report>
[[gnu::noinline]] void measure(const Tables& tables, Array<Cluster> clusters, const KeptClusters kept,
                               BeamSpot beam_spot, UnsortedHits& hits, Result& result) {
  const int count = kept.cluster.size;
  StoredHit<float>* const stored = hits.stored.end();
  std::int32_t* const keys = hits.key + hits.stored.size;
  const SensorSizes sizes = tables.readout->sensor_sizes;
  std::int32_t* const numbers = hits.number + hits.stored.size;
  const ClusterSettings settings = tables.settings.clusters;
  pad_indices(kept.cluster.data, count);
  pad_indices(kept.module, count);
  Floats largest_z = hits.largest_z;
  for (int i = 0; i < count; i += kLanes) {
    const auto cluster = gather<Clusters>(clusters.data, &kept.cluster[i]);
    const auto sensor = gather<Sensor<Floats>>(tables.readout->sensors.data, kept.module + i);
    const MeasuredHit<Floats> hit = measure_hit(cluster.rows(), cluster.columns(), sensor, sizes, beam_spot, settings);
    const Ints module = load(kept.module + i);
    const SpacePoint<Floats> point = make_space_point(hit, sensor.layer, module, tables.settings.ideal_conditions);
    store_records(StoredHit<Floats>::make(point, hit.local_x.variance, hit.local_y.variance), stored + i);
    store((module << kRankBits) | load(kept.rank + i), numbers + i);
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

/// Starts to load what the stages will read of a group. g++ would drop a call, as having no effect.
PIXELTRACK_HD void prefetch_group(const ReadoutTables& tables, const ReadoutGroup& group, const Payloads& payloads) {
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

int most_words_in_a_group(const ReadoutTables& tables, const Payloads& payloads) {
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
  const ReadoutTables& readout = *tables.readout;
  Arena& scratch = context.scratch;
  FaultCounts faults = {};
  const Payloads payloads = find_payloads(event.fragments, readout.feds, faults);
  check_limit(Limit::kWords, payloads.words, tables.limits);
  const int words = static_cast<int>(payloads.words);
  context.checkpoints.pass(words + 1);
  const BeamSpot beam_spot = event.beam_spot.value_or(tables.beam_spot);

  const Arena::Scope scope(scratch);
  const ModuleTally tally(scratch);
  UnsortedHits unsorted(scratch, words);
  // Memory is asked for a group's words two groups ahead, and for its gains one group ahead.
  LocatedWords located(scratch, most_words_in_a_group(readout, payloads));
  const std::size_t groups = readout.groups.size();
  if (groups > 0) locate(context, readout.groups[0], payloads, located);
  for (std::size_t g = 0; g < groups; ++g) {
    const ReadoutGroup& group = readout.groups[g];
    const Arena::Scope group_scope(scratch);
    Pixels pixels = unpack(context, group, payloads, located, faults);
    if (g + 1 < groups) locate(context, readout.groups[g + 1], payloads, located);
    if (g + 2 < groups) prefetch_group(readout, readout.groups[g + 2], payloads);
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

  // Hits are numbered module by module, so their numbers are known only now.
  const Array<int> first_number = tally.hits;
  const Array<std::int32_t> numbers = {unsorted.number, running_sums(first_number)};
#pragma GCC unroll 4
  for (std::int32_t& number : numbers) number = first_number[number >> kRankBits] + bits<kRankBits - 1, 0>(number);
  const Hits hits = sort_by_azimuth(context, unsorted);

  if (event.products.hits || event.products.pixels) renumber_hits(scratch, numbers, result);
  report_faults(faults, result);
  for (const bool is_lit : tally.lit) result.counts.modules += static_cast<int>(is_lit);
  result.counts.words = words;
  result.counts.hits = hits.stored.size;
  return hits;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
