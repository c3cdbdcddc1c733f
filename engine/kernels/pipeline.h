// All kernels, in the order in which they run. A back end needs just `visit_kernel` and `run_kernel`.
#pragma once

#include "engine/kernels/launch.h"
#include "engine/kernels/link_kernels.h"
#include "engine/kernels/track_kernels.h"
#include "engine/kernels/vertex_kernel.h"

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
    KernelList<DecodeWords, IndexPixels, JoinPixels, ChainPixels, KeepClusters, NumberHits, MakeHits, ListPixels,
               BinHits, SortHits, FindLinks, FindDoublets, KillFishbones, FindNtuplets, BrokenLineFit<3>,
               BrokenLineFit<4>, BrokenLineFit<5>, RiemannFit<3>, RiemannFit<4>, RiemannFit<5>, ClaimDoublets,
               ClaimHits, KeepTracks, NumberTracks, WriteTracks, FindVertices>;

/// Calls `visitor` with an object of the kernel's type.
template <class Visit>
void visit_kernel(int index, Visit visitor) {
  Pipeline::visit(index, visitor);
}

/// A kernel that is not needed does nothing, so the host need not launch it.
template <class Kernel>
PIXELTRACK_HD bool is_needed(const ReconstructionSettings& settings) {
  if constexpr (requires { Kernel::is_needed(settings); }) {
    return Kernel::is_needed(settings);
  } else {
    return true;
  }
}

/// The body of each team of a launch. An event's teams take turns at its items, whose count only the device knows.
template <class Kernel>
PIXELTRACK_HD void run_kernel(const Team auto& team, const Launch& launch) {
  if (!is_needed<Kernel>(launch.batch.constants->settings)) return;
  const EventView& event = launch.batch.events[team.index() / launch.teams_per_event];
  if constexpr (Kernel::kItems == Items::kEvents) {
    Kernel::run_team(team, launch.batch, event);
  } else {
    const int count = Kernel::count(event);
    const int chunk = launch.team_size;
    for (int first = team.index() % launch.teams_per_event * chunk; first < count;
         first += launch.teams_per_event * chunk) {
      team.for_each(min(chunk, count - first),
                    [&](int i) PIXELTRACK_LAMBDA { Kernel::run(team.atomics, launch.batch, event, first + i); });
    }
  }
}

}  // namespace pixeltrack::kernels
