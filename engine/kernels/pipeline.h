// All kernels, in the order in which they run. A back end needs just `visit_kernel` and `run_kernel`.
#pragma once

#include "engine/kernels/launch.h"
#include "engine/kernels/raw/cluster_kernel.h"
#include "engine/kernels/raw/hit_kernels.h"
#include "engine/kernels/tracking/column_kernel.h"
#include "engine/kernels/tracking/grade_kernel.h"
#include "engine/kernels/tracking/graph_kernels.h"
#include "engine/kernels/tracking/link_kernels.h"
#include "engine/kernels/tracking/path_kernels.h"
#include "engine/kernels/tracking/ranked_cleaning.h"
#include "engine/kernels/tracking/score_kernels.h"
#include "engine/kernels/tracking/track_kernels.h"
#include "engine/kernels/tracking/vertex_kernel.h"

namespace pixeltrack::kernels {

template <class... Kernels>
struct KernelList {
  static constexpr int kSize = sizeof...(Kernels);

  template <class Visit>
  static void visit(int index, Visit& visitor) {
    int place = 0;
    ((place++ == index ? visitor(Kernels()) : void()), ...);
  }
};

using Pipeline =
    KernelList<DecodeWords, PlanTiles, GroupPixels, FindClusters<false>, FindClusters<true>, NumberHits, MakeHits,
               ListPixels, LoadHits, BinHits, SortHits, NumberSearches, FindLinks, FindDoublets, KillFishbones,
               FindExtraHits, KillInCrowds, FindShortcuts, KillShortcuts, ChainLinks, FindNtuplets, ExtendNtuplets,
               WalkPaths, StorePaths, ChooseFits, BrokenLineFit<3>, BrokenLineFit<4>, BrokenLineFit<5>,
               BrokenLineFit<6>, RiemannFit<3>, RiemannFit<4>, RiemannFit<5>, RiemannFit<6>, CutByLength, ClaimDoublets,
               ClaimHits, KeepTracks, RankTracks, CleanByRank, GradeTracks, NumberTracks, WriteTracks,
               ScoreTracks<false>, FindVertices, ScoreTracks<true>, WriteColumns>;

/// Calls `visitor` with an object of the kernel's type.
template <class Visit>
void visit_kernel(int index, Visit visitor) {
  Pipeline::visit(index, visitor);
}

/// A kernel that is not needed does nothing, so the host need not launch it.
template <class Kernel>
PIXELTRACK_HD bool is_needed(const MethodSettings& settings) {
  if constexpr (requires { Kernel::is_needed(settings); }) {
    return Kernel::is_needed(settings);
  } else {
    return true;
  }
}

/// The same for what the events of a batch ask for.
template <class Kernel>
bool is_wanted(const Batch& batch) {
  if constexpr (requires { Kernel::is_wanted(batch); }) {
    return Kernel::is_wanted(batch);
  } else {
    return true;
  }
}

/// The body of each team of a launch. An event's teams take turns at its items, whose count only the device knows.
template <class Kernel>
PIXELTRACK_HD void run_kernel(const Team auto& team, const Launch& launch) {
  if (!is_needed<Kernel>(launch.batch.constants->settings)) return;
  const int teams = launch.teams_per_event.value();
  const int event_index = launch.teams_per_event.divide(team.index());
  const EventView& event = launch.batch.events[event_index];
  if constexpr (Kernel::kItems == Items::kEvents) {
    Kernel::run_team(team, launch.batch, event);
  } else {
    const int count = Kernel::count(event);
    const int chunk = chunk_size<Kernel>(launch.team_size);
    for (int first = (team.index() - event_index * teams) * chunk; first < count; first += teams * chunk) {
      if constexpr (requires { Kernel::run_chunk(team, launch.batch, event, first, chunk); }) {
        Kernel::run_chunk(team, launch.batch, event, first, min(chunk, count - first));
      } else {
        team.for_each(min(chunk, count - first),
                      [&](int i) PIXELTRACK_LAMBDA { Kernel::run(team.atomics, launch.batch, event, first + i); });
      }
    }
  }
}

}  // namespace pixeltrack::kernels
