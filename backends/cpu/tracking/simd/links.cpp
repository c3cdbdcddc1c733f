// Finds links around each middle hit, without ever storing a doublet that has none.
//
//  1. List the hit's possible inner and outer partners, by some of the doublet cuts.
//  2. Give each an interval of slopes in r-z, such that those of any link overlap.
//  3. Pair up the intervals that do: a few in a hundred.
//  4. Put those triples through all the cuts.
//
// Steps 1 to 3 may let too much through, but never too little. They run with rough filters, whose counts are no
// lower than the exact ones that `limits.link_steps` is for. Only an event that comes near that limit starts again,
// with the exact filters.
#include "backends/cpu/tracking/simd/partners.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// The number of the lowest bit that is set, read off a float's exponent.
PIXELTRACK_HD Ints lowest_bit(Ints word) {
  return ((to_bits(to_real(word & -word)) >> 23) & 0xFF) - 127;
}

/// Thrown by a `LinkFinder` that has used up its steps.
struct OutOfSteps {};

class LinkFinder {
 public:
  LinkFinder(const Context& context, const Hits& hits, Filters filters, std::int64_t steps)
      : tables_(context.tables),
        checkpoints_(context.checkpoints),
        hits_(hits),
        steps_left_(steps),
        largest_z_(filters == Filters::kRough ? hits.largest_z : exact_largest_z(hits)),
        lists_(list_by_azimuth(context, hits)),
        inner_(context.scratch, hits, lists_, kInward, filters, tables_.settings.doublets.max_z0),
        outer_(context.scratch, hits, lists_, kOutward, filters, tables_.settings.doublets.max_z0),
        links_(context.arena, hits.stored.size) {
    for (std::int32_t*& column : pairings_)
      column = context.scratch.array<std::int32_t>(kBatch + hits.stored.size).data;
    for (int layer = 0; layer < tables_.cuts.layer_count; ++layer) {
      for (const Side side : {kInward, kOutward})
        sources_[layer][side] = find_sources(context.scratch, tables_.cuts, lists_, layer, side);
      largest_r_ = max(largest_r_, lists_.layers[layer].max_r);
    }
  }

  /// Takes all layers of one wedge of the detector together. The links come out in that order, which keeps the hits
  /// and doublets that the later stages look up in the cache too.
  Array<Link> find() {
    pay(0);
    constexpr int kHitsPerWedge = 1024;
    const int wedges = min(hits_.stored.size / kHitsPerWedge + 1, AzimuthBins::kCount);
    for (int wedge = 0; wedge < wedges; ++wedge) {
      for (int layer = 0; layer < tables_.cuts.layer_count; ++layer) {
        if (!tables_.cuts.layers[layer].is_middle) continue;
        const int* const bin_start = &hits_.bin_start[AzimuthBins::first_key(layer)];
        const int end = bin_start[(wedge + 1) * AzimuthBins::kCount / wedges];
        for (int hit = bin_start[wedge * AzimuthBins::kCount / wedges]; hit < end; hit += Middles::kMost) {
          search(layer, {hits_, hit, min(end - hit, Middles::kMost), tables_.settings.doublets.max_z0, largest_r_});
        }
      }
    }
    test_triples();
    check_limit(Limit::kLinks, links_.size(), tables_.limits);
    return links_.array();
  }

 private:
  /// A row is for one outer partner and a block of inner ones. `kInners` has a bit for each of those.
  enum Column { kInners, kFirstInner, kMiddleHit, kOuterHit, kColumns };

  /// `Hits::largest_z` may be larger, as it includes the spare lanes of packs.
  static float exact_largest_z(const Hits& hits) {
    float largest = 0;
    for (const StoredHit<float>& hit : hits.stored) largest = max(largest, abs(hit.at.z));
    return largest;
  }

  PIXELTRACK_HD void pay(std::int64_t steps) {
    steps_left_ -= steps;
    if (steps_left_ < 0) throw OutOfSteps();
  }

  /// With too many links the search goes on without its tests, since too many steps are the cause to report first.
  void test_triples() {
    if (links_.size() <= tables_.limits.links) keep_links(tables_, hits_, triples_, triple_count_, links_);
    triple_count_ = 0;
  }

  void search(int layer, const Middles& middles) {
    const SlopeFilter slopes = SlopeFilter::make(tables_.cuts.layers[layer].theta, largest_z_, tables_.settings.links);
    outer_.aim(middles, sources_[layer][kOutward]);
    inner_.aim(middles, sources_[layer][kInward]);
    for (int first = 0; first < middles.count;) {
      const int last = outer_.find(middles, first, middles.count, slopes);
      checkpoints_.pass(kBatch);
      for (int m = first; m < last; ++m) inner_.skip_if(outer_.begin(m) == outer_.end(m), m);
      while (first < last) {
        const int next = inner_.find(middles, first, last, slopes);
        pair_up(middles.first_hit, std::exchange(first, next), next);
      }
    }
  }

  [[gnu::noinline]] void pair_up(int first_hit, int first, int last) {
    constexpr int kAtOnce = std::min(kLanes, 4);
    const hn::CappedTag<std::int32_t, kAtOnce> few;
    const Intervals inner = inner_.slopes();
    const auto rows = pairings_;
    std::ptrdiff_t count = 0;
    std::int64_t pairings = 0;
    for (int m = first; m < last; ++m)
      pairings += std::int64_t{outer_.end(m) - outer_.begin(m)} * (inner_.end(m) - inner_.begin(m));
    pay(LinkSteps::kPerPairing * pairings);
    for (int m = first; m < last; ++m) {
      const int outers = outer_.end(m) - outer_.begin(m);
      const std::int16_t* const low = outer_.slopes().low + outer_.begin(m);
      const std::int16_t* const high = outer_.slopes().high + outer_.begin(m);
      const std::int32_t* const outer_hit = outer_.hits() + outer_.begin(m);
      const int inner_end = inner_.end(m);
      for (int i = inner_.begin(m); i < inner_end; i += IntervalBlock::kSize) {
        const IntervalBlock block(inner, i, inner_end - i);
        for (std::ptrdiff_t o = 0; o < outers; o += kAtOnce) {
          PIXELTRACK_UNROLL
          for (int j = 0; j < kAtOnce; ++j) rows[kInners][count + o + j] = block.compare(low[o + j], high[o + j]);
          hn::StoreU(hn::Set(few, i), few, rows[kFirstInner] + count + o);
          hn::StoreU(hn::Set(few, first_hit + m), few, rows[kMiddleHit] + count + o);
          hn::StoreU(hn::LoadU(few, outer_hit + o), few, rows[kOuterHit] + count + o);
        }
        count += outers;
        if (count >= kBatch) keep_matches(static_cast<int>(std::exchange(count, 0)));
      }
    }
    keep_matches(static_cast<int>(count));
  }

  [[gnu::noinline]] void keep_matches(int rows) {
    checkpoints_.pass(kBatch + rows);
    const auto from = pairings_;
    int count = 0;
    for (int i = 0; i < rows; i += kLanes) {
      const Ints inners = IntervalBlock::overlaps(load(from[kInners] + i));
      count = matches_.put(count,
                           {inners, load(from[kFirstInner] + i), load(from[kMiddleHit] + i), load(from[kOuterHit] + i)},
                           Compressor(~lane_bits(inners == 0) & first_lanes(rows - i)));
      if (count >= kBatch) list_triples(std::exchange(count, 0));
    }
    list_triples(count);
  }

  /// Each round takes one inner partner from every match, and keeps the matches that have more.
  [[gnu::noinline]] void list_triples(int count) {
    const std::int32_t* const inner_hit = inner_.hits();
    while (count > 0) {
      checkpoints_.pass(count);
      pay(LinkSteps::kPerOverlap * count);
      std::int32_t* const inner = &triples_.column[0][triple_count_];
      std::int32_t* const middle = &triples_.column[1][triple_count_];
      std::int32_t* const outer = &triples_.column[2][triple_count_];
      int left = 0;
      for (int i = 0; i < count; i += kLanes) {
        Table<kColumns>::Row match = matches_.at(i);
        store(match[kFirstInner] + IntervalBlock::member(lowest_bit(match[kInners])), inner + i);
        store(match[kMiddleHit], middle + i);
        store(match[kOuterHit], outer + i);
        match[kInners] = match[kInners] & (match[kInners] - 1);
        left = matches_.put(left, match, Compressor(~lane_bits(match[kInners] == 0) & first_lanes(count - i)));
      }
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) inner[i] = inner_hit[inner[i]];
      triple_count_ += std::exchange(count, left);
      if (triple_count_ >= kBatch) test_triples();
    }
  }

  const Tables& tables_;
  Checkpoints& checkpoints_;
  const Hits& hits_;
  std::int64_t steps_left_;
  float largest_z_;
  const AzimuthLists lists_;
  std::array<std::array<Sources, 2>, kMaxLayers> sources_;  ///< by middle layer and side
  float largest_r_ = 0;
  Partners inner_;
  Partners outer_;
  std::array<std::int32_t*, kColumns> pairings_;  ///< with `kInners` as `IntervalBlock::compare` gives it
  Table<kColumns> matches_;
  Triples triples_;
  int triple_count_ = 0;
  List<Link> links_;
};

SearchSize measure_whole_search(const Hits& hits, const CutTables& cuts) {
  SearchSize sum = {0, 0};
  for (int layer = 0; layer < cuts.layer_count; ++layer) {
    for (int sector = 0; sector < kSectors; ++sector) {
      const SearchSize share = measure_search(hits.bin_start.data, layer, sector, cuts);
      sum.hit_triples += share.hit_triples;
      sum.candidates += share.candidates;
    }
  }
  return sum;
}

/// Returns nothing if the search needs more than `steps`.
std::optional<Array<Link>> find_within(const Context& context, const Hits& hits, Filters filters,
                                       const SearchSize& size, std::int64_t steps) {
  const Arena::Scope scope(context.scratch);
  try {
    return LinkFinder(context, hits, filters, steps - LinkSteps::kPerCandidate * size.candidates).find();
  } catch (const OutOfSteps&) {
    return std::nullopt;
  }
}

}  // namespace

Array<Link> find_links(const Context& context, const Hits& hits) {
  const Limits& limits = context.tables.limits;
  const SearchSize size = measure_whole_search(hits, context.tables.cuts);
  check_limit(Limit::kHitTriples, size.hit_triples, limits);
  // A rough search that fails is wasted, so it gets only a part of the steps.
  if (const auto links = find_within(context, hits, Filters::kRough, size, limits.link_steps / 2)) return *links;
  if (const auto links = find_within(context, hits, Filters::kExact, size, limits.link_steps)) return *links;
  throw TooBusy(too_busy_message(Limit::kLinkSteps, limits));
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
