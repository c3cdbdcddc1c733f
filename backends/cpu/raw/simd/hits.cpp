// From fragments to hits, one readout group at a time so that its pixels and clusters stay in the first-level cache,
// and then into the order of the hits' azimuths.
#include "backends/cpu/raw/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

template <class Real>
struct HitInModule {
  MeasuredHit<Real> hit;
  IntOf<Real> module;
};

/// A row of `SensorColumns` in each lane.
struct Sensors {
  Sensor<Floats> sensor;
  Ints module;
};

/// `place` has ascending places in the columns. Returns how many lanes it could fill: those whose places are within a
/// pack of the first.
PIXELTRACK_HD int load_sensors(const SensorColumns& columns, int first_place, const std::int32_t* place, Sensors& to) {
  const Ints offset = load(place) - place[0];
  const std::ptrdiff_t first = first_place + place[0];
#pragma GCC unroll 32
  for (std::size_t word = 0; word < std::tuple_size_v<SensorColumns>; ++word)
    reinterpret_cast<Floats*>(&to)[word].raw.raw = pick(load(&columns[word][first]), offset & (kLanes - 1)).raw.raw;
  return __builtin_popcount(lane_bits(offset < kLanes));
}

/// The `LocalPoint`s of a group's hits.
class LocalColumns {
 public:
  PIXELTRACK_HD LocalColumns(Arena& arena, int count)
      : stride_(column_stride(count)), first_(arena.array<float>(6 * stride_).data) {}

  PIXELTRACK_HD void store(int i, const LocalPoint<Floats>& point) const {
    store(point.x, first_ + i);
    store(point.y, first_ + 3 * stride_ + i);
  }
  PIXELTRACK_HD LocalPoint<Floats> load(int i) const { return {load(first_ + i), load(first_ + 3 * stride_ + i)}; }

 private:
  PIXELTRACK_HD void store(const LocalCoordinate<Floats>& coordinate, float* to) const {
    PIXELTRACK_ISA::store(coordinate.position, to);
    PIXELTRACK_ISA::store(coordinate.variance, to + stride_);
    PIXELTRACK_ISA::store(from_bits(coordinate.size), to + 2 * stride_);
  }
  PIXELTRACK_HD LocalCoordinate<Floats> load(const float* from) const {
    using PIXELTRACK_ISA::load;
    return {load(from), load(from + stride_), to_bits(load(from + 2 * stride_))};
  }

  std::ptrdiff_t stride_;
  float* first_;
};

/// Appends a group's hits, to the result too if `Report`.
template <bool Report>
[[gnu::noinline]] void measure(const Context& context, const ReadoutGroup& group, const FoundClusters& found,
                               BeamSpot beam_spot, GainFetcher& upcoming, UnsortedHits& hits, Result& result) {
  GainFetcher fetcher = upcoming;
  const Tables& tables = context.tables;
  const KeptClusters kept = found.kept;
  const LocalColumns locals(context.scratch, kept.count);
  StoredHit<float>* const stored = hits.stored.end();
  std::int32_t* const keys = hits.key + hits.stored.size;
  const SensorSizes sizes = tables.readout->sensor_sizes;
  const ClusterSettings settings = tables.settings.clusters;
  pad_indices(kept.module_in_group, kept.count);
  const auto for_each_pack = [&](auto visit) PIXELTRACK_LAMBDA {
    for (int i = 0; i < kept.count; i += kLanes) {
      Sensors own;
      const int lanes = load_sensors(*tables.readout->sensor_columns, group.first_place, kept.module_in_group + i, own);
      visit(i, min(lanes, kept.count - i), own);
      // A branch, unlike an addition of `lanes`, lets the next round start at once.
      if (lanes < kLanes) [[unlikely]] {
        asm volatile("");
        i -= kLanes - lanes;
      }
    }
  };
  // One loop for both steps would be too long for the processor to overlap its rounds while it waits for divisions.
  for_each_pack([&](int i, int /*lanes*/, const Sensors& own) PIXELTRACK_LAMBDA {
    const auto extent = [&](Cluster::Word low, Cluster::Word high) PIXELTRACK_LAMBDA {
      return ClusterExtent<Ints>{load(kept.edge[low] + i), load(kept.edge[high] + i), load(kept.edge_charge[low] + i),
                                 load(kept.edge_charge[high] + i)};
    };
    PIXELTRACK_UNROLL
    for (int k = 0; k < kLanes / 4; ++k) fetcher.fetch_one();
    locals.store(i, measure_locally(extent(Cluster::kLowRow, Cluster::kHighRow),
                                    extent(Cluster::kLowColumn, Cluster::kHighColumn), own.sensor, sizes, settings));
  });
  for_each_pack([&](int i, [[maybe_unused]] int lanes, const Sensors& own) PIXELTRACK_LAMBDA {
    const MeasuredHit<Floats> hit = place_hit(locals.load(i), own.sensor, beam_spot);
    const SpacePoint<Floats> point =
        make_space_point(hit, own.sensor.layer, own.module, tables.settings.ideal_conditions);
    store_records(StoredHit<Floats>::make(point, hit.local_x.variance, hit.local_y.variance), stored + i);
    store(AzimuthBins::key(own.sensor.layer, hit.iphi), keys + i);
    if constexpr (Report) {
      std::array<HitInModule<float>, kLanes> made;
      store_records(HitInModule<Floats>{hit, own.module}, made.data());
      for (int lane = 0; lane < lanes; ++lane)
        result.hits.push_back(make_hit(made[lane].hit, made[lane].module, found.charge(kept.cluster[i + lane])));
    }
  });
  fetcher.fetch_rest();
  hits.stored.size += kept.count;
}

/// Hits are numbered module by module, while groups have their modules in any order. So the numbers are known only when
/// all groups are done.
class HitNumbers {
 public:
  explicit HitNumbers(Arena& scratch)
      : module_(scratch.array<std::int32_t>(kModules).data), end_(scratch.array<std::int32_t>(kModules).data) {}

  /// Notes the runs of a group's hits, which start at `first`. It overwrites a spare element of `kept`.
  void add(const ReadoutGroup& group, const KeptClusters& kept, int first) {
    const int first_run = runs_;
    kept.module_in_group[kept.count] = INT32_MAX;
    for (int i = 0; i < kept.count; i += kLanes) {
      const Ints module = load(kept.module_in_group + i);
      const Compressor is_last(lane_bits(module < load(kept.module_in_group + i + 1)) & first_lanes(kept.count - i));
      store(is_last(module), module_ + runs_);
      store(is_last(lane_numbers() + (first + i + 1)), end_ + runs_);
      runs_ += is_last.count();
    }
    if (runs_ > first_run) look_up(group.modules.data(), {module_ + first_run, runs_ - first_run});
  }

  /// Writes the count of each module that has hits.
  template <class Count>
  void count_by_module(Count* counts) const {
    for (int run = 0, begin = 0; run < runs_; begin = end_[run++]) counts[module_[run]] = end_[run] - begin;
  }

  /// Gives `UnsortedHits::number_offset`.
  const std::int32_t* offsets(Arena& scratch) const {
    const Array<std::int32_t> offset = scratch.zeros<std::int32_t>(kModules);
    count_by_module(offset.data);
    make_starts(offset);
    for (int run = 1; run < runs_; ++run) offset[module_[run]] -= end_[run - 1];
    return offset.data;
  }

 private:
  // A run is the hits of one module.
  std::int32_t* module_;
  std::int32_t* end_;  ///< among all hits
  int runs_ = 0;
};

/// Starts to load what the stages will read of a group. g++ would drop a call, as having no effect.
PIXELTRACK_HD void prefetch_group(const ReadoutTables& tables, const ReadoutGroup& group) {
  const int fed = group.feds.front();
  const auto* const chips = reinterpret_cast<const std::byte*>(&tables.chips[fed]);
  for (std::size_t i = 0; i < sizeof(ChipEntries); i += kCacheLineBytes) __builtin_prefetch(chips + i);
  for (const auto& column : *tables.sensor_columns) __builtin_prefetch(&column[group.first_place + kMaxLanes]);
}

int words_of(const ReadoutGroup& group, const Payloads& payloads) {
  int words = 0;
  for (const int fed : group.feds) words += static_cast<int>(payloads.of_fed[fed].words);
  return words;
}

int most_words_in_a_group(const ReadoutTables& tables, const Payloads& payloads) {
  int most = 0;
  for (const ReadoutGroup& group : tables.groups) most = max(most, words_of(group, payloads));
  return most;
}

/// An event with regions leaves most groups empty.
Array<const ReadoutGroup*> groups_with_words(Arena& arena, const ReadoutTables& tables, const Payloads& payloads) {
  Array<const ReadoutGroup*> groups = {arena.array<const ReadoutGroup*>(kMaxFeds).data};
  for (const ReadoutGroup& group : tables.groups) {
    if (words_of(group, payloads) > 0) groups[groups.size++] = &group;
  }
  return groups;
}

}  // namespace

Hits find_hits(const Context& context, Assignment& assignment, Result& result) {
  const Event& event = assignment.event();
  const Tables& tables = context.tables;
  const ReadoutTables& readout = *tables.readout;
  Arena& scratch = context.scratch;
  FaultCounts faults = {};
  const Payloads& payloads = assignment.take_payloads(faults);
  const int words = static_cast<int>(payloads.words);
  context.checkpoints.pass(words + 1);
  const BeamSpot beam_spot = assignment.beam_spot();

  const Arena::Scope scope(scratch);
  HitNumbers numbers(scratch);
  UnsortedHits unsorted(scratch, words + kMaxLanes);
  // Memory is asked for a group's words two groups ahead, and for its gains one group ahead.
  LocatedWords located(scratch, most_words_in_a_group(readout, payloads));
  const Array<const ReadoutGroup*> groups = groups_with_words(scratch, readout, payloads);
  if (groups.size > 0) locate(context, *groups[0], payloads, located, faults);
  for (int g = 0; g < groups.size; ++g) {
    const ReadoutGroup& group = *groups[g];
    // Timing the stages of every group would cost nearly 1 % of an event.
    constexpr int kGroupsPerTimed = 7;
    const bool is_timed = g % kGroupsPerTimed == 0;
    const auto lap = [&](std::string_view stage) PIXELTRACK_LAMBDA {
      if (is_timed) context.stopwatch.lap(stage);
    };
    if (is_timed) context.stopwatch.set_aside();
    const Arena::Scope group_scope(scratch);
    const ReadoutGroup& after_next = *groups[min(g + 2, groups.size - 1)];
    Pixels pixels = unpack(context, group, located, payloads.of_fed[after_next.feds.front()].bytes, faults);
    if (g + 1 < groups.size) locate(context, *groups[g + 1], payloads, located, faults);
    prefetch_group(readout, after_next);
    GainFetcher upcoming = {readout.gains.data, located.gain_lines.begin(), located.gain_lines.end()};
    lap("unpack");
    const Array<int> labels = scratch.array<int>(pixels.size);
    const FoundClusters clusters = find_clusters(context, group, pixels, labels, upcoming, faults);
    check_limit(Limit::kHits, unsorted.stored.size + clusters.kept.count, tables.limits);
    if (event.products.pixels) report_pixels(scratch, group, pixels, labels, clusters, unsorted.stored.size, result);
    lap("clusters");
    result.counts.modules += clusters.kept.lit_modules;
    numbers.add(group, clusters.kept, unsorted.stored.size);
    (event.products.hits ? measure<true> : measure<false>)(context, group, clusters, beam_spot, upcoming, unsorted,
                                                           result);
    lap("hits");
    context.checkpoints.pass(pixels.size);
  }
  context.stopwatch.share_out();

  unsorted.number_offset = numbers.offsets(scratch);
  const Hits hits = sort_by_azimuth(context, unsorted);

  if (event.products.hits || event.products.pixels) renumber_hits(scratch, unsorted, result);
  if (!assignment.module_hits().empty()) numbers.count_by_module(assignment.module_hits().data());
  assignment.report_faults(faults, result);
  result.counts.words = words;
  result.counts.hits = hits.stored.size;
  return hits;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
