// From links to n-tuplets, which is the cellular automaton's part of the method. The kernels find the doublets that the
// links join, kill doublets by the fishbone, and follow the living links outward.
#pragma once

#include "engine/kernels/kinds.h"
#include "engine/kernels/tracking/crowds.h"

namespace pixeltrack::kernels {

/// For the hash set of doublets. A large odd factor makes it rare for two pairs of hits to share a key.
PIXELTRACK_HD std::uint32_t doublet_key(int inner, int outer) {
  return static_cast<std::uint32_t>(inner) * 0x85EBCA6BU + outer;
}

/// Finds the link ends that are the same doublet, by a hash set of their two hits.
struct FindDoublets : ForEachLinkEnd {
  static constexpr const char* kName = "find_doublets";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int end) {
    const GraphArrays graph = event.graph;
    const int inner = graph.inner_hit(end);
    const int outer = graph.outer_hit(end);
    const int doublet = graph.doublet_of_end[end] =
        graph.ends_by_hits.insert(atomics, doublet_key(inner, outer), end, [&](int other) PIXELTRACK_LAMBDA {
          return graph.inner_hit(other) == inner && graph.outer_hit(other) == outer;
        });
    if (doublet == end) graph.doublets_ending_at.add(atomics, outer, doublet);
  }
};

/// The doublets, as the fishbone reads them.
struct Ribs {
  GraphArrays graph;
  Span<Point> points;

  PIXELTRACK_HD int outer_hit(int doublet) const { return graph.outer_hit(doublet); }
  PIXELTRACK_HD Rib rib(int doublet) const { return rib(doublet, Point(points[outer_hit(doublet)]).at); }
  PIXELTRACK_HD Rib rib(int doublet, const Position<float>& outer) const {
    const int hit = graph.inner_hit(doublet);
    const Point inner = points[hit];
    return {make_bone(inner.at, outer), layer_and_module_of<float>(inner), hit};
  }
};

/// Compares each doublet with the others that end at its outer hit.
///
/// It leaves the doublets that end at crowded hits to `KillInCrowds`. The first thread to find a hit crowded empties
/// its chain, which saves the others the walk along it.
struct KillFishbones : ForEachLinkEnd {
  static constexpr const char* kName = "kill_fishbones";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int doublet) {
    const Ribs ribs = {event.graph, event.hits.points};
    if (ribs.graph.doublet_of_end[doublet] != doublet) return;
    const LinkSettings settings = batch.constants->settings.links;
    const int hit = ribs.outer_hit(doublet);
    const Point outer = ribs.points[hit];
    const Rib own = ribs.rib(doublet, outer.at);
    const Chains& rivals = ribs.graph.doublets_ending_at;
    bool dead = false;
    const int first_rival = rivals.begin(atomics, hit);
    int rival = first_rival;
    for (int seen = 0; rival != Chains::kEnd && seen < kMostUncrowdedDoublets; ++seen, rival = rivals.next[rival])
      dead = dead || (rival != doublet && own.is_killed_by(ribs.rib(rival, outer.at), settings));
    ribs.graph.dead[doublet] = dead;
    if (first_rival != Chains::kEnd && rival == Chains::kEnd) return;
    rivals.drop(atomics, hit);
    event.crowds.doublets[atomics.add(event.tally->crowded_doublets, 1)] = doublet;
  }
};

/// Gives each doublet its `ExtraHit`, from the doublets that end at the same hit. The chain of a crowded hit is empty
/// by now, so `KillInCrowds` does this for the doublets that end there.
struct FindExtraHits : ForEachLinkEnd {
  static constexpr const char* kName = "find_extra_hits";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.links.fishbone_merges; }

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& batch, const EventView& event,
                                int doublet) {
    const Ribs ribs = {event.graph, event.hits.points};
    if (ribs.graph.doublet_of_end[doublet] != doublet) return;
    const Rib own = ribs.rib(doublet);
    const Chains& rivals = ribs.graph.doublets_ending_at;
    ExtraHit extra;
    for (int rival = rivals.begin(ribs.outer_hit(doublet)); rival != Chains::kEnd; rival = rivals.next[rival])
      extra.consider(own, ribs.rib(rival), batch.constants->settings.links);
    ribs.graph.extra_hit[doublet] = extra.hit;
  }
};

struct KillInCrowds : ForEachEvent {
  static constexpr const char* kName = "kill_in_crowds";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const Constants& constants = *batch.constants;
    Tally& tally = *event.tally;
    if (tally.crowded_doublets == 0) return;
    kill_in_crowds(team, Ribs{event.graph, event.hits.points}, event.crowds, tally.crowded_doublets, event.hit_count(),
                   constants.settings.links, constants.limits.fishbone_pairs, tally.fishbone_pairs, event.graph.dead,
                   event.graph.extra_hit);
  }
};

/// Marks the doublet, if there is one, that joins a link's first hit to its last.
struct FindShortcuts : ForEachLink {
  static constexpr const char* kName = "find_shortcuts";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.links.kill_shortcuts; }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int link) {
    const GraphArrays graph = event.graph;
    const int inner = graph.links[link][0];
    const int outer = graph.links[link][2];
    const int doublet = graph.ends_by_hits.find(doublet_key(inner, outer), [&](int end) PIXELTRACK_LAMBDA {
      return graph.inner_hit(end) == inner && graph.outer_hit(end) == outer;
    });
    if (doublet != IndexSet::kMissing) atomics.store(graph.is_shortcut[doublet], 1);
  }
};

/// This is a kernel of its own because several links can find one shortcut, and `dead` has no atomic store.
struct KillShortcuts : ForEachLinkEnd {
  static constexpr const char* kName = "kill_shortcuts";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.links.kill_shortcuts; }

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& /*batch*/, const EventView& event,
                                int doublet) {
    if (event.graph.is_shortcut[doublet] != 0) event.graph.dead[doublet] = true;
  }
};

PIXELTRACK_HD bool is_alive(const GraphArrays& graph, int link) {
  return !graph.dead[graph.doublet_of_end[2 * link]] && !graph.dead[graph.doublet_of_end[2 * link + 1]];
}

/// Files each living link under its inner doublet. Since the chains hold no dead links, every step along a chain leads
/// to an n-tuplet, and `limits.ntuplets` bounds the walk.
struct ChainLinks : ForEachLink {
  static constexpr const char* kName = "chain_links";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int link) {
    const GraphArrays graph = event.graph;
    if (!is_alive(graph, link)) return;
    const int doublet = graph.doublet_of_end[2 * link];
    graph.links_leaving.add(atomics, doublet, link);
    atomics.add(graph.links_leaving_count[doublet], 1);
  }
};

/// The step along the outer doublet of a link.
PIXELTRACK_HD Step step_along(const GraphArrays& graph, int link) {
  return {graph.links[link][2], graph.doublet_of_end[2 * link + 1]};
}

PIXELTRACK_HD bool starts_tracks(const CutTables& cuts, const EventView& event, int link) {
  if (!is_alive(event.graph, link)) return false;
  const std::array<std::int32_t, 3> hits = event.graph.links[link];
  return cuts.starts_tracks[cuts.pair_index(event.hits.points[hits[0]].layer, event.hits.points[hits[1]].layer)];
}

/// Follows each link that starts tracks to its fourth hits. A path that goes on from there is left open: it takes room
/// for all its fifth hits, and a thread of `ExtendNtuplets` fills that. So no thread follows more than one chain.
struct FindNtuplets : ForEachLink {
  static constexpr const char* kName = "find_ntuplets";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.walks_to_five_hits(); }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int link) {
    const Constants& constants = *batch.constants;
    const GraphArrays graph = event.graph;
    if (!starts_tracks(constants.cuts, event, link)) return;
    const std::array<std::int32_t, 3> hits = graph.links[link];

    std::array<Step, 4> steps = {
        {{hits[0], Step::kNoDoublet}, {hits[1], graph.doublet_of_end[2 * link]}, step_along(graph, link), {}}};
    int next = graph.links_leaving.begin(steps[2].doublet);
    if (next == Chains::kEnd && constants.settings.min_hits() <= 3) add<3>(atomics, event, steps, 0);
    for (; next != Chains::kEnd; next = graph.links_leaving.next[next]) {
      steps[3] = step_along(graph, next);
      const int fifth_hits = graph.links_leaving_count[steps[3].doublet];
      PIXELTRACK_UNROLL
      for (int i = 1; i < 4; ++i) atomics.max(graph.most_hits[steps[i].doublet], fifth_hits > 0 ? 5 : 4);
      if (add<4>(atomics, event, steps, fifth_hits) > constants.limits.ntuplets) return;
    }
  }

  /// Stores the first `Hits` steps. Returns how many n-tuplets the event has with this one.
  template <int Hits>
  static PIXELTRACK_HD std::int64_t add(const Atomics auto& atomics, const EventView& event,
                                        const std::array<Step, 4>& steps, int fifth_hits) {
    const TrackArrays& tracks = event.tracks;
    const std::int64_t ntuplets = max(fifth_hits, 1);
    const std::int64_t room = fifth_hits > 0 ? ntuplets * (Hits + 1) : Hits;
    const std::int64_t place = atomics.add(event.tally->ntuplets, ntuplets);
    const std::int64_t first = atomics.add(event.tally->steps, room);
    // The pool has room for the longest n-tuplets, so it overflows only if their count does.
    if (place + ntuplets <= tracks.ntuplets.size && first + room <= tracks.steps.size) {
      tracks.ntuplets.put(static_cast<int>(place), {static_cast<int>(first), Hits});
      PIXELTRACK_UNROLL
      for (int i = 0; i < Hits; ++i) tracks.steps.put(static_cast<int>(first) + i, steps[i]);
      if (fifth_hits > 0) tracks.open_paths[atomics.add(event.tally->open_paths, 1)] = static_cast<int>(place);
    }
    return place + ntuplets;
  }
};

/// Makes an n-tuplet of five hits for each link that leaves an open path.
struct ExtendNtuplets {
  static constexpr const char* kName = "extend_ntuplets";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.walks_to_five_hits(); }
  static constexpr Items kItems = Items::kNtuplets;
  static PIXELTRACK_HD int count(const EventView& event) { return event.tally->open_paths; }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const GraphArrays graph = event.graph;
    const Span<Ntuplet> ntuplets = event.tracks.ntuplets;
    const Span<Step> pool = event.tracks.steps;
    int place = event.tracks.open_paths[i];
    int first = ntuplets[place].first;
    std::array<Step, 5> steps = {pool[first], pool[first + 1], pool[first + 2], pool[first + 3], {}};
    const Chains& links = graph.links_leaving;
    for (int link = links.begin(steps[3].doublet); link != Chains::kEnd; link = links.next[link]) {
      steps[4] = step_along(graph, link);
      atomics.max(graph.most_hits[steps[4].doublet], 5);
      ntuplets.put(place++, {first, 5});
      PIXELTRACK_UNROLL
      for (const Step& step : steps) pool.put(first++, step);
    }
  }
};

}  // namespace pixeltrack::kernels
