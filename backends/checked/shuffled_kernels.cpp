#include "backends/checked/teams.h"

#include <cstdio>
#include <cstdlib>

#include "backends/checked/checked.h"
#include "engine/kernels/pipeline.h"

namespace pixeltrack {

void kernels::report_out_of_bounds(int index, int size) {
  std::fprintf(stderr, "pixeltrack: a kernel used element %d of an array of %d\n", index, size);
  std::abort();
}

void checked::run_shuffled(const kernels::Launch& launch, std::uint64_t seed) {
  kernels::visit_kernel(launch.kernel, [&]<class Kernel>(Kernel) {
    run_teams_shuffled<Kernel>(launch.teams(), seed,
                               [&](const auto& team) { kernels::run_kernel<Kernel>(team, launch); });
  });
}

}  // namespace pixeltrack
