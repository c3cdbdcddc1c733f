// Takes the fitted n-tuplets that pass the cuts, rejects duplicates in two rounds, and writes the result's tracks in
// order. `engine/physics/selection.h` has the rules.
#include "backends/cpu/tracking/tracks.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/model/cold_memory.h"
#include "engine/model/results.h"
#include "engine/physics/pick_up.h"

namespace pixeltrack::cpu {
namespace {

/// Some of the good tracks, in ascending order. Nearly all tracks are triplets, which get loops of their own with a
/// constant length.
template <bool AreTriplets>
struct Rivals {
  template <class Visit>
  PIXELTRACK_HD void for_each(Visit visit) const {
    for (const int track : tracks) visit(track, AreTriplets ? ntuplets.triplet(track) : ntuplets.path(track));
  }

  Array<int> tracks;
  Ntuplets ntuplets;
};

/// What tracks compete for.
struct Doublets {
  static PIXELTRACK_HD int count(Path path) { return path.doublet_count(); }
  static PIXELTRACK_HD int at(Path path, int i) { return path.doublet(i); }
};
struct OwnHits {
  static PIXELTRACK_HD int count(Path path) { return path.hit_count; }
  static PIXELTRACK_HD int at(Path path, int i) { return path.hit(i); }
};

/// The ranks at which two tracks have met, which are few. It is a Bloom filter: it may also seem to hold other ranks.
class TiedRanks {
 public:
  void add(std::int32_t rank) {
    slots_[slot(rank)] = true;
    is_empty_ = false;
  }
  bool may_hold(std::int32_t rank) const { return slots_[slot(rank)]; }
  bool is_empty() const { return is_empty_; }

 private:
  static constexpr int kSlotBits = 12;
  /// Knuth's multiplicative hash.
  static std::uint32_t slot(std::int32_t rank) {
    return static_cast<std::uint32_t>(rank) * 2654435761U >> (32 - kSlotBits);
  }

  std::array<bool, 1 << kSlotBits> slots_ = {};
  bool is_empty_ = true;
};

/// For each doublet, or each hit, the lowest `rank_by_tip` of the tracks that have claimed it. A negative entry beats
/// every track.
class Claims {
 public:
  Claims(Arena& arena, int size, const Hits& hits, const Fits& fits)
      : arena_(arena), lowest_(arena.filled<std::int32_t>(size, 0x7F)), tips_(fits.tip), number_of_{hits.number.data} {}

  std::int32_t& operator[](int entry) const { return lowest_[entry]; }

  /// Writes the tracks that are the best at all their entries to `winners`, and returns how many they are.
  template <class Entries, bool AreTriplets>
  [[gnu::noinline]] int settle(const Rivals<AreTriplets> rivals, int* winners) const {
    std::int32_t* const lowest = lowest_.data;
    const float* const tips = tips_.data;
    TiedRanks tied;
    rivals.for_each([&](int track, Path path) PIXELTRACK_LAMBDA {
      const std::int32_t rank = rank_by_tip(tips[track]);
      const int entries = Entries::count(path);
      // A branch on each entry's tie would make g++ branch on its minimum too, which cannot be predicted.
      bool is_tied = false;
#pragma GCC unroll 3
      for (int i = 0; i < entries; ++i) {
        std::int32_t& entry = lowest[Entries::at(path, i)];
        is_tied |= entry == rank;
        entry = std::min(entry, rank);
      }
      if (is_tied) [[unlikely]] {
        tied.add(rank);
      }
    });
    int count = 0;
    rivals.for_each([&](int track, Path path) PIXELTRACK_LAMBDA {
      std::int32_t differences = 0;
      const int entries = Entries::count(path);
#pragma GCC unroll 3
      for (int i = 0; i < entries; ++i) differences |= lowest[Entries::at(path, i)] ^ rank_by_tip(tips[track]);
      winners[count] = track;
      count += static_cast<int>(differences == 0);
    });
    return tied.is_empty() ? count : break_ties<Entries>(rivals, tied, {winners, count});
  }

 private:
  /// Of the tracks that share the lowest rank at an entry, only the best may stay among the `winners`.
  template <class Entries, bool AreTriplets>
  [[gnu::noinline]] int break_ties(const Rivals<AreTriplets>& rivals, const TiedRanks& tied, Array<int> winners) const {
    const Arena::Scope scope(arena_);
    const auto may_be_tied = [&](int track) { return tied.may_hold(rank_by_tip(tips_[track])); };
    Chosen chosen(arena_, rivals.tracks.size);
    for (const int track : rivals.tracks) chosen.add_if(may_be_tied(track), track);
    const Rivals<AreTriplets> suspects = {chosen.array(), rivals.ntuplets};
    const Array<int> best = arena_.array<int>(lowest_.size);  // only the suspects' entries are used
    suspects.for_each([&](int /*track*/, Path path) {
      for (int i = 0; i < Entries::count(path); ++i) best[Entries::at(path, i)] = -1;
    });
    suspects.for_each([&](int track, Path path) {
      for (int i = 0; i < Entries::count(path); ++i) {
        if (lowest_[Entries::at(path, i)] != rank_by_tip(tips_[track])) continue;
        int& other = best[Entries::at(path, i)];
        if (other < 0 || is_better(tips_[track], path, tips_[other], rivals.ntuplets.path(other), number_of_))
          other = track;
      }
    });
    const auto loses = [&](int track) {
      if (!may_be_tied(track)) return false;
      const Path path = rivals.ntuplets.path(track);
      bool any = false;
      for (int i = 0; i < Entries::count(path); ++i) any |= best[Entries::at(path, i)] != track;
      return any;
    };
    return static_cast<int>(std::remove_if(winners.begin(), winners.end(), loses) - winners.data);
  }

  Arena& arena_;
  Array<std::int32_t> lowest_;
  Array<float> tips_;
  NumberOf number_of_;
};

/// Lets a vector build its new element right where it belongs. Copying a track that has just been written field by
/// field would stall the processor.
template <class Make>
struct MadeInPlace {
  operator Track() const { return make(); }
  Make make;
};
template <class Make>
MadeInPlace(Make) -> MadeInPlace<Make>;

/// Starts to load every cache line that the record touches.
template <class Record>
PIXELTRACK_HD void prefetch_record(const Record* record) {
  const auto* const bytes = reinterpret_cast<const std::byte*>(record);
  PIXELTRACK_UNROLL
  for (std::size_t i = 0; i < sizeof(Record); i += kCacheLineBytes) __builtin_prefetch(bytes + i);
  __builtin_prefetch(bytes + sizeof(Record) - 1);
}

/// Gives the result's last track all its hits.
[[gnu::noinline]] void add_long_hits(Path path, NumberOf number_of, Result& result) {
  std::array<std::uint32_t, kLongestNtuplet*(kMostPickedUp + 1)> numbers;
  for (int i = 0; i < path.hit_count; ++i) numbers[i] = number_of(path.hit(i));
  set_hits(result.tracks.back(), std::span(numbers).first(path.hit_count), result);
}

}  // namespace

Array<int> reject_duplicates(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets,
                             Fits& fits) {
  if (context.tables.settings.grades_tracks()) return clean_by_grade(context, hits, graph, ntuplets, fits);
  if (context.tables.settings.ranks_tracks()) return clean_by_rank(context, hits, ntuplets, fits);
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  PIXELTRACK_ASSERT(std::is_sorted(fits.good.begin(), fits.good.end()));
  int* const first_longer = std::lower_bound(fits.good.begin(), fits.good.end(), ntuplets.triplets);
  Rivals<true> triplets = {{fits.good.data, static_cast<int>(first_longer - fits.good.data)}, ntuplets};
  Rivals<false> longer = {{first_longer, fits.good.size - triplets.tracks.size}, ntuplets};

  // A triplet that shares a doublet with a longer n-tuplet has not been fitted, so the two kinds do not meet here.
  int* const left = scratch.array<int>(fits.good.size).data;
  {
    const Arena::Scope of_doublets(scratch);
    const Claims claims(scratch, graph.dead.size, hits, fits);
    triplets.tracks = {left, claims.settle<Doublets>(triplets, left)};
    longer.tracks = {triplets.tracks.end(), claims.settle<Doublets>(longer, triplets.tracks.end())};
  }

  // A longer track claims its hits with minus its length. The triplets that then win all their hits are just those that
  // pass `loses_at_hit` everywhere.
  const Claims claims(scratch, hits.stored.size, hits, fits);
  longer.for_each([&](int /*track*/, Path path) {
    for (int i = 0; i < path.hit_count; ++i) claims[path.hit(i)] = std::min(claims[path.hit(i)], -path.hit_count);
  });
  Array<int> winners = context.arena.array<int>(fits.good.size);
  winners.size = claims.settle<OwnHits>(triplets, winners.data);
  longer.for_each([&](int track, Path path) {
    bool loses = false;
    for (int i = 0; i < path.hit_count; ++i) loses |= loses_at_hit(path.hit_count, -claims[path.hit(i)], false);
    winners[winners.size] = track;
    winners.size += static_cast<int>(!loses);
  });
  return winners;
}

Array<int> report_tracks(const Context& context, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits,
                         Array<int> winners, const Products& wanted, Result& result) {
  const bool with_rejected = wanted.rejected_tracks;
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  result.counts.tracks = winners.size;
  Array<int> chosen = winners;
  Array<Grade> grade;
  if (with_rejected) {
    chosen = scratch.array<int>(ntuplets.count);
    std::iota(chosen.begin(), chosen.end(), 0);
    grade = scratch.filled<Grade>(ntuplets.count, static_cast<int>(Grade::kEdup));
    std::fill_n(grade.data, ntuplets.to_fit, Grade::kBad);
    for (const int i : fits.good) grade[i] = Grade::kDup;
    for (const int i : winners) grade[i] = Grade::kHighPurity;
    std::copy(fits.grade.begin(), fits.grade.end(), grade.begin());
  }

  // A counting sort by the first hit, into about two ranges per track, leaves little to compare.
  struct Entry {
    std::int64_t key;
    int index;
  };
  const NumberOf number_of = {hits.number.data};
  constexpr int kNumbersPerCacheLine = 16;
  for (int i = 0; i < hits.number.size; i += kNumbersPerCacheLine) __builtin_prefetch(&hits.number[i], 0, 2);
  const int shift = std::bit_width(static_cast<unsigned>(hits.stored.size / (4 * chosen.size + 1)));
  const Array<int> next = scratch.zeros<int>((hits.stored.size >> shift) + 1);
  const Array<Entry> unsorted = scratch.array<Entry>(chosen.size);
  for (int i = 0; i < chosen.size; ++i) {
    unsorted[i] = {sort_key(ntuplets.path(chosen[i]), number_of), chosen[i]};
  }
  for (const Entry& entry : unsorted) ++next[entry.key >> (2 * kHitNumberBits + shift)];
  const Array<Entry> sorted = scratch.array<Entry>(running_sums(next));
  for (const Entry& entry : unsorted) sorted[next[entry.key >> (2 * kHitNumberBits + shift)]++] = entry;
  const auto by_hits = [&](const Entry& a, const Entry& b) {
    context.checkpoints.pass(1);  // a few noisy hits can begin millions of tracks
    return a.key != b.key ? a.key < b.key : comes_before(ntuplets.path(a.index), ntuplets.path(b.index), number_of);
  };
  const auto range_of = [&](int place) { return sorted[place].key >> (2 * kHitNumberBits + shift); };
  for (int i = 1; i < sorted.size; ++i) {
    if (range_of(i) != range_of(i - 1)) continue;
    const int end = next[range_of(i)];
    std::sort(&sorted[i - 1], &sorted[end], by_hits);
    i = end;
  }

  result.tracks.reserve(std::bit_ceil(static_cast<unsigned>(sorted.size)));
  Array<int> in_order = {context.arena.array<int>(sorted.size).data};
  for (const Entry& entry : sorted) {
    // The tracks' fits and steps lie scattered, and their rows in the result have left the cache since the last event.
    constexpr int kAhead = 6;
    if (const int place = in_order.size + kAhead; place < sorted.size) {
      prefetch_record(result.tracks.data() + place);
      prefetch_record(&fits.fit[std::min(sorted[place].index, fits.fit.size)]);
      __builtin_prefetch(ntuplets.path(sorted[place].index).steps);
    }
    const int i = in_order[in_order.size++] = entry.index;
    context.checkpoints.pass(1);
    const bool fitted = i < ntuplets.to_fit;
    const Path path = ntuplets.path(i);
    result.tracks.emplace_back(MadeInPlace{[&] {
      return make_track(path, number_of, with_rejected ? grade[i] : Grade::kHighPurity, fitted ? &fits.fit[i] : nullptr,
                        ntuplets.fitted_hits(i, context.tables.settings.fit));
    }});
    if (path.hit_count > Track::kMaxHits) add_long_hits(path, number_of, result);
    if (wanted.track_details)
      result.tracks.back().layers = layer_mask(path, [&](int hit) { return hits.stored[hit].point().layer; });
  }
  return in_order;
}

}  // namespace pixeltrack::cpu
