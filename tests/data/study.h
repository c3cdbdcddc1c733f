// Reconstructs simulated events, and matches their tracks to the particles that made them.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <set>

#include "data/simulator.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {

class Sample {
 public:
  void add(double value) { values_.push_back(value); }
  std::size_t size() const { return values_.size(); }
  double median() { return quantile(0.5); }
  /// The sigma of a Gaussian with the same central 68 %.
  double width() { return (quantile(0.84) - quantile(0.16)) / 2; }

  double mean() const { return std::accumulate(values_.begin(), values_.end(), 0.) / static_cast<double>(size()); }
  /// Unlike `width`, this sees the tails.
  double standard_deviation() const {
    const double squares = std::inner_product(values_.begin(), values_.end(), values_.begin(), 0.);
    return std::sqrt(squares / static_cast<double>(size()) - mean() * mean());
  }

  double quantile(double fraction) {
    std::ranges::sort(values_);
    return values_.at(static_cast<std::size_t>(fraction * static_cast<double>(values_.size())));
  }

 private:
  std::vector<double> values_;
};

/// For each hit, the crossings that belong to it by the rule in docs/simulation.md.
inline std::vector<std::vector<sim::TrueCrossing>> crossings_of_hits(const Result& result, const sim::Truth& truth,
                                                                     const SensorSizes& sizes) {
  const auto overlap = [](double distance, int size, double pitch, double length) {
    return 2 * std::abs(distance) <= (std::abs(size) / 8. + 1) * pitch + length;
  };
  std::vector<std::vector<sim::TrueCrossing>> of_module(kModules), of_hit;
  for (const sim::TrueCrossing& crossing : truth.crossings) of_module[crossing.module].push_back(crossing);
  for (const Hit& hit : result.hits) {
    std::ranges::copy_if(of_module[hit.module], std::back_inserter(of_hit.emplace_back()),
                         [&](const sim::TrueCrossing& c) {
                           return overlap(hit.x_local - c.x_local, hit.size_x, sizes.pitch_x, c.length_x) &&
                                  overlap(hit.y_local - c.y_local, hit.size_y, sizes.pitch_y, c.length_y);
                         });
  }
  return of_hit;
}

struct Match {
  Track track;
  sim::TrueParticle particle;
};

inline Settings on_cpu(const ReconstructionSettings& reconstruction) {
  Settings settings = cpu_settings();
  settings.reconstruction = reconstruction;
  return settings;
}

/// What became of some simulated events.
struct Study {
  std::vector<Counts> counts;
  std::vector<sim::TrueParticle> particles;
  std::vector<Match> matches;  ///< good tracks that have more than 75 % of their hits from one particle
  int found_particles = 0;
  int hits_without_crossing = 0;
  std::array<std::array<Sample, 2>, 2> hit_pulls;  ///< by barrel or disks, then by local axis

  Study(const Conditions& conditions, const sim::SimulationSettings& settings, int events)
      : Study(conditions, settings, events, settings.reconstruction) {}

  Study(const Conditions& conditions, const sim::SimulationSettings& settings, int events,
        const ReconstructionSettings& reconstruction) {
    const sim::Simulator simulator(conditions, settings);
    const Engine engine(conditions, on_cpu(reconstruction));
    for (int number = 1; number <= events; ++number) {
      const sim::SimulatedEvent event = simulator.simulate(number);
      add(engine(event.raw, {.hits = true, .pixels = true}), event.truth, conditions.readout->sensors);
    }
  }

  void add(const Result& result, const sim::Truth& truth, const SensorSizes& sizes) {
    counts.push_back(result.counts);
    particles.insert(particles.end(), truth.particles.begin(), truth.particles.end());
    const auto crossings = crossings_of_hits(result, truth, sizes);
    for (std::size_t i = 0; i < crossings.size(); ++i) {
      hits_without_crossing += crossings[i].empty() ? 1 : 0;
      if (crossings[i].size() != 1) continue;
      const Hit& hit = result.hits[i];
      auto& pulls = hit_pulls[hit.module < kBarrelModules ? 0 : 1];
      pulls[0].add((hit.x_local - crossings[i][0].x_local) / std::sqrt(hit.var_x));
      pulls[1].add((hit.y_local - crossings[i][0].y_local) / std::sqrt(hit.var_y));
    }
    std::set<int> found;
    for (const Track& track : result.tracks) {
      std::map<int, std::set<int>> hits_of_particle;
      for (int i = 0; i < track.hit_count; ++i) {
        for (const sim::TrueCrossing& crossing : crossings[track.hits[i]])
          hits_of_particle[crossing.particle].insert(i);
      }
      for (const auto& [particle, hits] : hits_of_particle) {
        if (4 * std::ssize(hits) <= 3 * track.hit_count) continue;
        matches.push_back({track, truth.particles.at(particle)});
        found.insert(particle);
      }
    }
    found_particles += static_cast<int>(found.size());
  }

  double mean(std::uint32_t Counts::*count) const {
    double sum = 0;
    for (const Counts& event : counts) sum += event.*count;
    return sum / static_cast<double>(counts.size());
  }
};

/// Track less truth, in the order of `Track::covariance`.
inline std::array<double, 5> residuals(const Match& match) {
  const auto& [track, particle] = match;
  return {std::remainder(track.phi - particle.phi, 2 * std::numbers::pi), track.tip - particle.tip,
          track.q_over_pt - static_cast<float>(particle.charge) / particle.pt,
          track.cot_theta - std::sinh(particle.eta), track.zip - particle.zip};
}

inline double pull(const Match& match, int parameter) {
  return residuals(match)[parameter] / std::sqrt(match.track.variance(parameter));
}

}  // namespace pixeltrack::test
