// The general steps from which kernels are built, against plain ways to do the same.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "backends/cpu/tracking/kernel_steps.h"
#include "engine/kernels/launch.h"
#include "engine/kernels/tracking/densities.h"

namespace pixeltrack::test {
namespace {

template <class T>
kernels::Span<T> span_of(std::vector<T>& items) {
  return {items.data(), static_cast<int>(items.size())};
}

TEST(TeamSort, SortsEveryCount) {
  Checkpoints checkpoints(nullptr);
  std::mt19937 random(1);
  for (int count = 0; count < 300; ++count) {
    std::vector<int> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    std::vector<int> items = expected;
    std::vector<int> spare(count);
    std::ranges::shuffle(items, random);
    const int* const sorted =
        kernels::sort(cpu::LoneTeam(checkpoints), span_of(items), span_of(spare), count, std::less<>()).data;
    ASSERT_EQ(std::vector(sorted, sorted + count), expected);
  }
}

TEST(Divisor, FindsTheEventOfEveryTeamOfTheLargestLaunch) {
  for (int teams = 1; teams <= 1024; ++teams) {
    const kernels::Divisor divisor = teams;
    for (int event = 0; event < kMaxBatchSize; ++event) {
      ASSERT_EQ(divisor.divide(event * teams), event);
      ASSERT_EQ(divisor.divide(event * teams + teams - 1), event);
    }
  }
}

/// Around one point, in order of z. Some share their z or their variance exactly.
std::vector<VertexTrack> tracks_of_one_vertex(int count, std::mt19937& random) {
  std::vector<VertexTrack> tracks;
  std::normal_distribution<float> normal;
  for (int i = 0; i < count; ++i) {
    const float sigma = random() % 8 == 0 ? 0.004F : 0.005F * std::exp(normal(random));
    tracks.push_back({random() % 8 == 0 ? 1.F : 1.F + sigma * normal(random), sigma * sigma, 1, i});
  }
  std::ranges::sort(tracks, [](const VertexTrack& a, const VertexTrack& b) { return comes_before(a, b); });
  return tracks;
}

TEST(CrowdedDensities, AreThoseFromAllPairs) {
  Checkpoints checkpoints(nullptr);
  std::mt19937 random(1);
  for (const VertexSettings& settings :
       {VertexSettings(), {.method = VertexMethod::kDbscan}, {.max_distance_chi2 = 0}}) {
    for (const int count : {1, 65, 2000}) {
      std::vector<VertexTrack> tracks = tracks_of_one_vertex(count, random);
      std::vector<VertexTrack> by_class(count);
      std::vector<std::vector<int>> words(5, std::vector<int>(count));
      kernels::find_crowded_densities(
          cpu::LoneTeam(checkpoints), span_of(tracks), count, settings,
          {span_of(by_class), span_of(words[1]), span_of(words[2]), span_of(words[3]), span_of(words[4])},
          span_of(words[0]));

      const Closeness close = neighbourhood(settings);
      for (int i = 0; i < count; ++i) {
        const auto neighbours = std::ranges::count_if(tracks, [&](const VertexTrack& other) {
          const float distance = std::abs(other.z - tracks[i].z);
          return &other != &tracks[i] && close.reaches(distance) &&
                 close.accepts(distance, tracks[i].variance, other.variance);
        });
        ASSERT_EQ(words[0][i], density_of(static_cast<int>(neighbours), tracks[i].variance, settings)) << i;
      }
    }
  }
}

}  // namespace
}  // namespace pixeltrack::test
