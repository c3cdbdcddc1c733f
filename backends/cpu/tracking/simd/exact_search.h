// The search for links around one middle hit, with just the filters of engine/physics/partners.h. It takes any number
// of candidates, and its steps are those that `limits.link_steps` counts on every back end.
#pragma once

#include "backends/cpu/tracking/simd/pairing.h"

#include "engine/physics/partners.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

class ExactSearch {
 public:
  /// Its arrays live in `context.scratch`.
  ExactSearch(const Context& context, const Hits& hits);

  void search(int middle, const SlopeFilter& filter, Pairing& pairing);

 private:
  struct Found {
    std::int32_t* hit;
    std::int32_t* slopes;
    int count = 0;
  };

  template <Side Towards>
  void find_partners(const SpacePoint<float>& middle, const SlopeFilter& filter);

  const Context& context_;
  const Hits& hits_;
  std::array<Found, 2> found_;  ///< by side
  float* dr_;
  float* dz_;
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
