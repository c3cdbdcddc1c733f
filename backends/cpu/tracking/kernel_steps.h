// For the rare steps that the cpu back end takes from the kernels, and runs on its own thread.
#pragma once

#include <utility>

#include "backends/cpu/context.h"
#include "engine/kernels/containers.h"

namespace pixeltrack::cpu {

/// With only one thread, a sum needs no locked instruction.
struct LoneAtomics : kernels::HostAtomics {
  static std::int32_t add(std::int32_t& word, std::int32_t value) { return std::exchange(word, word + value); }
  static std::int64_t add(std::int64_t& wide, std::int64_t value) { return std::exchange(wide, wide + value); }
};

/// A team of the calling thread, whose work can be cancelled.
class LoneTeam : public kernels::ThreadTeam<kernels::OneThread, LoneAtomics> {
 public:
  explicit LoneTeam(Checkpoints& checkpoints) : ThreadTeam{{0, &sums_}}, checkpoints_(checkpoints) {}
  LoneTeam(const LoneTeam&) = delete;
  LoneTeam& operator=(const LoneTeam&) = delete;

  template <class Visit>
  void for_each(int count, Visit visit) const {
    constexpr int kStepsOfCostlyVisit = 1000;
    for (int i = 0; i < count; ++i) {
      checkpoints_.pass(kStepsOfCostlyVisit);
      visit(i);
    }
  }

 private:
  kernels::ScanSums sums_;
  Checkpoints& checkpoints_;
};

template <class T>
kernels::Span<T> as_span(Array<T> array) {
  return {array.data, array.size};
}

/// The elements are not initialised.
template <class T>
kernels::Span<T> new_span(Arena& arena, int size) {
  return as_span(arena.array<T>(size));
}

}  // namespace pixeltrack::cpu
