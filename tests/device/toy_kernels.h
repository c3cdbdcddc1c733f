// Small kernels over 96 numbers, in teams of 12. The checks must pass the first and catch each of the others.
#pragma once

#include "backends/checked/teams.h"

#include <algorithm>

namespace pixeltrack::test {

struct Toy {
  static constexpr int kTeams = 8;
  static constexpr int kPerTeam = 12;
  static constexpr int kSize = kTeams * kPerTeam;

  std::vector<int> numbers = std::vector<int>(kSize);
  std::vector<int> results = std::vector<int>(kSize);
  int total = 0;

  bool operator==(const Toy&) const = default;

  void sound(const kernels::Team auto& team) {
    const int first = team.index() * kPerTeam;
    team.for_each(kPerTeam, [&](int i) { numbers[first + i] = i; });
    const int sum = team.scan(&numbers[first], kPerTeam);
    team.for_each(kPerTeam, [&](int i) {
      results[first + i] = numbers[first + kPerTeam - 1 - i];
      team.atomics.add(total, sum);
    });
  }

  void appends_where_order_matters(const kernels::Team auto& team) {
    team.for_each(kPerTeam, [&](int i) { results[team.atomics.add(total, 1)] = i; });
  }

  void lacks_a_barrier(const kernels::Team auto& team) {
    const int first = team.index() * kPerTeam;
    team.for_each(kPerTeam, [&](int i) {
      numbers[first + i] = i;
      results[first + i] = numbers[first + (i + 1) % kPerTeam];
    });
  }

  void lacks_an_atomic_within_a_team(const kernels::Team auto& team) {
    team.for_each(kPerTeam, [&](int i) { results[team.index()] += i; });
  }

  void lacks_an_atomic_between_teams(const kernels::Team auto& team) {
    team.for_each(1, [&](int) { ++total; });
  }

  void overruns_a_span(const kernels::Team auto& team) {
    const kernels::Span<int> own = {&results[team.index()], kPerTeam};
    team.for_each(kPerTeam, [&](int i) { own[i + 1] = i; });
  }

  void overruns_a_buffer(const kernels::Team auto& team) {
    int* const own = results.data() + team.index() * kPerTeam;
    team.for_each(kPerTeam, [&](int i) { own[i + 1] = i; });
  }
};

}  // namespace pixeltrack::test
