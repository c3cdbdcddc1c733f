// The two ways in which `checked` runs a kernel. Include this before any header of the kernels, since it turns on their
// checks of bounds and their assertions.
#pragma once

#define PIXELTRACK_CHECK_BOUNDS
#ifndef PIXELTRACK_ASSERTIONS
#define PIXELTRACK_ASSERTIONS
#endif

#include <algorithm>
#include <array>
#include <barrier>
#include <cstdint>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "engine/kernels/containers.h"

namespace pixeltrack::checked {

/// Visits each of 0 to `count` - 1 once. It starts at random, and steps modulo `count` by a random stride that has no
/// factor in common with `count`.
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

/// A team of one thread that does its iterations in a random order, to reveal results that depend on the order of work.
struct ShuffledTeam : kernels::ThreadTeam<kernels::OneThread, kernels::HostAtomics> {
  std::minstd_rand& random;

  template <class Visit>
  void for_each(int count, Visit visit) const {
    in_random_order(count, random, visit);
  }
};

/// Scratch memory that holds junk, as a device's does.
template <class Kernel>
struct JunkScratch : kernels::Scratch<Kernel> {
  JunkScratch() { std::ranges::fill(this->bytes, std::byte{0xA5}); }
};

template <class Kernel, class Body>
void run_teams_shuffled(int teams, std::uint64_t seed, Body body) {
  std::minstd_rand random(seed);
  in_random_order(teams, random, [&](int team) {
    JunkScratch<Kernel> scratch;
    body(ShuffledTeam{{{team, &scratch}}, random});
  });
}

/// A team of real threads, to reveal data races under TSan. Its atomics are relaxed, so only the barriers order
/// anything.
struct RealThreads {
  static constexpr int kSize = 3;

  std::barrier<>& meeting;
  void* memory;
  int team;
  int thread;

  int team_index() const { return team; }
  int rank() const { return thread; }
  static int size() { return kSize; }
  void barrier() const { meeting.arrive_and_wait(); }
  void* scratch() const { return memory; }
};

template <class Kernel, class Body>
void run_teams_threaded(int teams, Body body) {
  constexpr int kAtOnce = 2;
  struct Group {
    std::barrier<> meeting{RealThreads::kSize};
    JunkScratch<Kernel> scratch;
  };
  std::array<Group, kAtOnce> groups;
  std::vector<std::jthread> threads;
  threads.reserve(kAtOnce * RealThreads::kSize);
  for (int i = 0; i < kAtOnce * RealThreads::kSize; ++i) {
    threads.emplace_back([&, group = i % kAtOnce, rank = i / kAtOnce] {
      Group& own = groups[group];
      for (int team = group; team < teams; team += kAtOnce) {
        body(kernels::ThreadTeam<RealThreads, kernels::HostAtomics>{{own.meeting, &own.scratch, team, rank}});
        // The next team takes over the scratch memory.
        own.meeting.arrive_and_wait();
      }
    });
  }
}

}  // namespace pixeltrack::checked
