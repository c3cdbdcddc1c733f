// From living links to n-tuplets of any length, by a breadth-first walk.
//
// The paths form trees, in which a node is a path and its children are the paths that are one hit longer. One team
// makes all the nodes of one length before those of the next, so no thread follows more than one chain of links at a
// time. The leaves are the n-tuplets.
#pragma once

#include "engine/kernels/tracking/graph_kernels.h"

namespace pixeltrack::kernels {

/// Makes the nodes, and gives each leaf its place among the n-tuplets and in the pool of steps.
struct WalkPaths : ForEachEvent {
  static constexpr const char* kName = "walk_paths";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return !settings.walks_to_five_hits(); }

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const Constants& constants = *batch.constants;
    const WalkArrays walk = event.walk;
    team.for_each(event.link_count(), [&](int link) PIXELTRACK_LAMBDA {
      if (!starts_tracks(constants.cuts, event, link)) return;
      if (constants.settings.min_hits() > 3 && count_onward_links(event.graph, link) == 0) return;
      const std::int64_t node = team.atomics.add(walk.paths_with[3], std::int64_t{1});
      if (node < walk.nodes.size) walk.nodes[static_cast<int>(node)] = {link, -1};
    });
    std::int64_t end = 0;
    for (int hits = 3; hits <= constants.settings.max_hits; ++hits) {
      const auto begin = static_cast<int>(end);
      end += walk.paths_with[hits];
      if (end == begin || end > walk.nodes.size) break;
      const auto next_level = static_cast<int>(end);
      team.for_each(next_level - begin, [&](int i) PIXELTRACK_LAMBDA {
        extend(team.atomics, event, begin + i, hits, hits == constants.settings.max_hits, next_level);
      });
    }
    // Each node is the end of a step of some n-tuplet. So if the nodes have outgrown their room, the steps would too.
    // The count is then above the room for n-tuplets, which stops the later kernels and tells the host.
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA {
      Tally& tally = *event.tally;
      const std::int64_t needed = ntuplets_for_limit(tally.ntuplets, end > tally.steps ? end : tally.steps);
      if (needed > event.tracks.ntuplets.size) tally.ntuplets = needed;
    });
  }

  static PIXELTRACK_HD int count_onward_links(const GraphArrays& graph, int link) {
    return graph.links_leaving_count[step_along(graph, link).doublet];
  }

  /// Gives a node of `hits` hits its children, from `next_level` on, or makes it an n-tuplet.
  static PIXELTRACK_HD void extend(const Atomics auto& atomics, const EventView& event, int node, int hits,
                                   bool is_full, int next_level) {
    const WalkArrays& walk = event.walk;
    const int last_link = walk.nodes[node].link;
    const std::int64_t children = is_full ? 0 : count_onward_links(event.graph, last_link);
    if (children == 0) {
      const std::int64_t place = atomics.add(event.tally->ntuplets, std::int64_t{1});
      const std::int64_t first = atomics.add(event.tally->steps, std::int64_t{hits});
      if (place >= event.tracks.ntuplets.size) return;
      event.tracks.ntuplets.put(static_cast<int>(place), {static_cast<int>(first), hits});
      event.tracks.open_paths[static_cast<int>(place)] = node;
      return;
    }
    std::int64_t child = next_level + atomics.add(walk.paths_with[hits + 1], children);
    if (child + children > walk.nodes.size) return;
    const Chains& links = event.graph.links_leaving;
    for (int link = links.begin(step_along(event.graph, last_link).doublet); link != Chains::kEnd;
         link = links.next[link])
      walk.nodes[static_cast<int>(child++)] = {link, node};
  }
};

/// Writes an n-tuplet's steps, by going from its leaf back to the root.
struct StorePaths : ForEachNtuplet {
  static constexpr const char* kName = "store_paths";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return !settings.walks_to_five_hits(); }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const GraphArrays graph = event.graph;
    const Ntuplet ntuplet = event.tracks.ntuplets[i];
    // Ranked cleaning fits every n-tuplet, so there no doublet is marked.
    const bool marks_doublets = !batch.constants->settings.ranks_tracks();
    const auto store = [&](int place, Step step) PIXELTRACK_LAMBDA {
      event.tracks.steps.put(ntuplet.first + place, step);
      if (marks_doublets && place > 0) atomics.max(graph.most_hits[step.doublet], ntuplet.hit_count);
    };
    WalkArrays::Node node = {0, event.tracks.open_paths[i]};
    for (int place = ntuplet.hit_count - 1; place >= 2; --place) {
      node = event.walk.nodes[node.parent];
      store(place, step_along(graph, node.link));
    }
    store(1, {graph.links[node.link][1], graph.doublet_of_end[2 * node.link]});
    store(0, {graph.links[node.link][0], Step::kNoDoublet});
  }
};

}  // namespace pixeltrack::kernels
