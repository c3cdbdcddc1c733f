// The two ways in which `checked` runs a kernel. Include this first: it turns on the checks of bounds.
#pragma once

#define PIXELTRACK_CHECK_BOUNDS

#include <array>
#include <barrier>
#include <cstdint>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "engine/kernels/containers.h"

namespace pixeltrack::checked {

/// Visits 0 to `count` - 1 from a random start, in strides of a random size that has no factor in common with it.
template <class Visit>
void in_random_order(int count, std::minstd_rand& random, Visit visit) {
  if (count <= 0) return;
  int stride = 0;
  do {
    stride = 1 + static_cast<int>(random() % count);
  } while (std::gcd(stride, count) != 1);
  int index = static_cast<int>(random() % count);
  for (int left = count; left > 0; --left) {
    visit(index);
    index -= index >= stride ? stride : stride - count;
  }
}

/// Shows up results that depend on the order of work.
struct ShuffledTeam : kernels::ThreadTeam<kernels::OneThread, kernels::HostAtomics> {
  std::minstd_rand& random;

  template <class Visit>
  void for_each(int count, Visit visit) const {
    in_random_order(count, random, visit);
  }
};

template <class Body>
void run_teams_shuffled(int teams, std::uint64_t seed, Body body) {
  std::minstd_rand random(seed);
  in_random_order(teams, random, [&](int team) { body(ShuffledTeam{{{team}}, random}); });
}

/// Shows up data races, under TSan: its atomics are relaxed, so only the barriers order anything.
struct RealThreads {
  static constexpr int kSize = 3;
  struct Shared {
    std::barrier<> barrier{kSize};
    std::array<int, kSize> words = {};
  };

  Shared& shared;
  int team;
  int thread;

  int team_index() const { return team; }
  int rank() const { return thread; }
  static int size() { return kSize; }
  void barrier() const { shared.barrier.arrive_and_wait(); }
  int* scratch() const { return shared.words.data(); }
};

template <class Body>
void run_teams_threaded(int teams, Body body) {
  constexpr int kAtOnce = 2;
  std::array<RealThreads::Shared, kAtOnce> groups;
  std::vector<std::jthread> threads;
  threads.reserve(kAtOnce * RealThreads::kSize);
  for (int i = 0; i < kAtOnce * RealThreads::kSize; ++i) {
    threads.emplace_back([&, group = i % kAtOnce, rank = i / kAtOnce] {
      for (int team = group; team < teams; team += kAtOnce) {
        body(kernels::ThreadTeam<RealThreads, kernels::HostAtomics>{{groups[group], team, rank}});
      }
    });
  }
}

}  // namespace pixeltrack::checked
