#include "backends/checked/teams.h"

#include "backends/checked/checked.h"
#include "engine/kernels/pipeline.h"

namespace pixeltrack::checked {

void run_threaded(const kernels::Launch& launch) {
  kernels::visit_kernel(launch.kernel, [&]<class Kernel>(Kernel) {
    run_teams_threaded<Kernel>(launch.teams(), [&](const auto& team) { kernels::run_kernel<Kernel>(team, launch); });
  });
}

}  // namespace pixeltrack::checked
