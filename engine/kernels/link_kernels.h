// Links, the doublets that they join, the fishbone and n-tuplets. A doublet without a link is never stored.
#pragma once

#include "engine/kernels/hit_kernels.h"
#include "engine/physics/link_cuts.h"

namespace pixeltrack::kernels {

/// Goes through the possible partners on one side of a middle hit, a tile at a time.
template <bool Outward>
class PartnerScan {
 public:
  PIXELTRACK_HD PartnerScan(const ReconstructionSettings& settings, const HitArrays& hits,
                            const SpacePoint<float>& middle)
      : settings_(settings), hits_(hits), middle_(middle) {}

  /// Writes the places in `HitArrays::sorted` of the next partners. Fewer than `room` means that they were the last.
  PIXELTRACK_HD int fill(std::int32_t* tile, int room) {
    const RZ<float> middle = in_rz(middle_);
    const float max_z0 = settings_.doublets.max_z0;
    int count = 0;
    do {
      for (; left_ > 0 && count < room; --left_, ++next_) {
        if (next_ == layer_end_) next_ = layer_begin_;
        const RZ<float> inner = Outward ? middle : hits_.sorted[next_].at;
        const RZ<float> outer = Outward ? hits_.sorted[next_].at : middle;
        if (is_in_z_range(inner.z, cuts_) && points_to_luminous_region(inner, outer, cuts_.max_delta_r, max_z0)) {
          tile[count++] = next_;
        }
      }
    } while (count < room && open_next_window());
    return count;
  }

 private:
  PIXELTRACK_HD bool open_next_window() {
    while (++pair_ < kLayerPairs) {
      const LayerPair& pair = settings_.doublets.pairs[pair_];
      if ((Outward ? pair.inner : pair.outer) != middle_.layer || !settings_.uses(pair)) continue;
      cuts_ = pair_cuts(pair);
      if (Outward && !is_in_z_range(middle_.at.z, cuts_)) continue;
      const std::int32_t* const start = &hits_.bin_start[AzimuthBins::first_key(Outward ? pair.outer : pair.inner)];
      const auto [first, end] = AzimuthBins::window(middle_.iphi, pair.max_delta_iphi);
      layer_begin_ = start[0];
      layer_end_ = start[AzimuthBins::kCount];
      next_ = start[first];
      left_ = (end > AzimuthBins::kCount ? start[end - AzimuthBins::kCount] + layer_end_ - layer_begin_ : start[end]) -
              next_;
      return true;
    }
    return false;
  }

  const ReconstructionSettings& settings_;
  const HitArrays& hits_;
  const SpacePoint<float>& middle_;
  int pair_ = -1;
  PairCuts<float> cuts_ = {};
  int layer_begin_ = 0;
  int layer_end_ = 0;
  int next_ = 0;
  int left_ = 0;
};

/// One thread per middle hit, with neighbours in azimuth side by side so that they read the same partners. Each step
/// collects a tile for the next, lest a warp run the costly cuts whenever one of its threads has a candidate.
struct FindLinks {
  static constexpr const char* kName = "find_links";
  static constexpr Items kItems = Items::kHits;
  static constexpr int kTile = 32;

  static PIXELTRACK_HD int count(const EventView& event) {
    return event.tally->too_many_hit_triples != 0 ? 0 : event.hit_count();
  }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const ReconstructionSettings& settings = batch.constants->settings;
    const HitArrays& hits = event.hits;
    const int middle_hit = hits.sorted[i].hit;
    const SpacePoint<float> middle = hits.points[middle_hit];
    if (!batch.constants->pairs.is_middle_layer[middle.layer]) return;

    std::int32_t outer[kTile];
    std::int32_t inner[kTile];
    PartnerScan<true> outward(settings, hits, middle);
    for (int outers = kTile; outers == kTile;) {
      outers = outward.fill(outer, kTile);
      PartnerScan<false> inward(settings, hits, middle);
      for (int inners = kTile; inners == kTile && outers > 0;) {
        if (atomics.load(event.tally->links) > batch.constants->limits.links) return;
        inners = inward.fill(inner, kTile);
        pair_up(atomics, *batch.constants, event, middle_hit, middle, {inner, inners}, {outer, outers});
      }
    }
  }

  static PIXELTRACK_HD void pair_up(const Atomics auto& atomics, const Constants& constants, const EventView& event,
                                    int middle_hit, const SpacePoint<float>& b, Span<std::int32_t> inner,
                                    Span<std::int32_t> outer) {
    const HitArrays& hits = event.hits;
    const ReconstructionSettings& settings = constants.settings;
    const float theta = link_theta<float>(b.layer < kBarrelLayers, settings.links);
    const float min_pt = settings.links.min_pt;
    // Bit o of a word is set if its inner partner lines up with outer partner o.
    std::uint32_t straight[kTile];
    std::uint32_t pending = 0;
    for (int i = 0; i < inner.size; ++i) {
      const RZ<float> a = hits.sorted[inner[i]].at;
      std::uint32_t found = 0;
      for (int o = 0; o < outer.size; ++o) {
        found |= is_straight_in_rz(a, in_rz(b), hits.sorted[outer[o]].at, theta, min_pt) ? 1U << o : 0;
      }
      straight[i] = found;
      pending |= found != 0 ? 1U << i : 0;
    }

    while (pending != 0) {
      const int i = lowest_bit(pending);
      const int inner_hit = hits.sorted[inner[i]].hit;
      const int outer_hit = hits.sorted[outer[lowest_bit(straight[i])]].hit;
      straight[i] &= straight[i] - 1;
      if (straight[i] == 0) pending &= pending - 1;

      const SpacePoint<float> a = hits.points[inner_hit];
      const SpacePoint<float> c = hits.points[outer_hit];
      if (is_link(a, b, c, settings.links) &&
          is_doublet(a, b, constants.pairs.cuts[pair_index(a.layer, b.layer)], settings.doublets) &&
          is_doublet(b, c, constants.pairs.cuts[pair_index(b.layer, c.layer)], settings.doublets)) {
        const int link = atomics.add(event.tally->links, 1);
        if (link < event.graph.links.size) event.graph.links[link] = {inner_hit, middle_hit, outer_hit};
      }
    }
  }

  static PIXELTRACK_HD int lowest_bit(std::uint32_t word) {
#ifdef __CUDA_ARCH__
    return __ffs(static_cast<int>(word)) - 1;
#else
    return __builtin_ctz(word);
#endif
  }
};

struct ForEachLinkEnd {
  static constexpr Items kItems = Items::kLinks;
  static PIXELTRACK_HD int count(const EventView& event) { return 2 * event.link_count(); }
};

struct FindDoublets : ForEachLinkEnd {
  static constexpr const char* kName = "find_doublets";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int end) {
    const GraphArrays& graph = event.graph;
    const int inner = graph.inner_hit(end);
    const int outer = graph.outer_hit(end);
    const int doublet = graph.doublet_of_end[end] = graph.ends_by_hits.insert(
        atomics, static_cast<std::uint32_t>(inner) * 65599U + outer, end, [&](int other) PIXELTRACK_LAMBDA {
          return graph.inner_hit(other) == inner && graph.outer_hit(other) == outer;
        });
    if (doublet == end) graph.doublets_ending_at.add(atomics, outer, doublet);
    if ((end & 1) == 0) graph.links_leaving.add(atomics, doublet, end >> 1);
  }
};

struct KillFishbones : ForEachLinkEnd {
  static constexpr const char* kName = "kill_fishbones";

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& batch, const EventView& event,
                                int doublet) {
    const GraphArrays& graph = event.graph;
    if (graph.doublet_of_end[doublet] != doublet) return;
    const Span<SpacePoint<float>>& points = event.hits.points;
    const int inner = graph.inner_hit(doublet);
    const int outer = graph.outer_hit(doublet);
    const Bone<float> bone = make_bone(points[inner].at, points[outer].at);
    bool dead = false;
    const Chains& rivals = graph.doublets_ending_at;
    for (int other = rivals.begin(outer); other != Chains::kEnd && !dead; other = rivals.next[other]) {
      const int other_inner = graph.inner_hit(other);
      const Bone<float> rival = make_bone(points[other_inner].at, points[outer].at);
      dead = are_parallel(bone, rival, batch.constants->settings.links) &&
             points[inner].module != points[other_inner].module &&
             dies_in_fishbone(bone.length2, inner, rival.length2, other_inner);
    }
    graph.dead[doublet] = dead;
  }
};

struct FindNtuplets : ForEachLinkEnd {
  static constexpr const char* kName = "find_ntuplets";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int doublet) {
    const GraphArrays& graph = event.graph;
    if (graph.doublet_of_end[doublet] != doublet || graph.dead[doublet]) return;
    const int inner = graph.inner_hit(doublet);
    const int outer = graph.outer_hit(doublet);
    const Span<SpacePoint<float>>& points = event.hits.points;
    if (!batch.constants->pairs.starts_tracks[pair_index(points[inner].layer, points[outer].layer)]) return;
    extend<2>(atomics, *batch.constants, event, {{inner, outer, -1, -1, -1}, {doublet, -1, -1, -1}, 2});
  }

  /// Adds all n-tuplets that begin with this path. False once there are too many.
  template <int Hits>
  static PIXELTRACK_HD bool extend(const Atomics auto& atomics, const Constants& constants, const EventView& event,
                                   const Ntuplet& path) {
    const GraphArrays& graph = event.graph;
    if constexpr (Hits < Track::kMaxHits) {
      bool goes_on = false;
      const Chains& links = graph.links_leaving;
      for (int link = links.begin(path.doublets[Hits - 2]); link != Chains::kEnd; link = links.next[link]) {
        Ntuplet longer = path;
        longer.doublets[Hits - 1] = graph.doublet_of_end[2 * link + 1];
        longer.hits[Hits] = graph.links[link][2];
        longer.hit_count = Hits + 1;
        if (graph.dead[longer.doublets[Hits - 1]]) continue;
        if (!extend<Hits + 1>(atomics, constants, event, longer)) return false;
        goes_on = true;
      }
      if (goes_on) return true;
    }
    if (Hits < constants.settings.min_hits()) return true;
    PIXELTRACK_UNROLL
    for (int i = 0; i < Hits - 1; ++i) atomics.max(graph.most_hits[path.doublets[i]], Hits);
    const int ntuplet = atomics.add(event.tally->ntuplets, 1);
    if (ntuplet < event.tracks.ntuplets.size) event.tracks.ntuplets[ntuplet] = path;
    return ntuplet < constants.limits.ntuplets;
  }
};

}  // namespace pixeltrack::kernels
