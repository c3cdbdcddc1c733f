// Graded cleaning (step 9 of docs/method.md), in double precision.
#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

struct Graded {
  const Track* track;
  HitNumbers hits;
  HitNumbers path = {};  ///< without the extra hits, which follow a hit of their own layer
  Grade grade = Grade::kEdup;

  std::set<std::pair<std::uint32_t, std::uint32_t>> doublets() const {
    std::set<std::pair<std::uint32_t, std::uint32_t>> pairs;
    for (std::size_t i = 1; i < path.size(); ++i) pairs.emplace(path[i - 1], path[i]);
    return pairs;
  }
  bool has_better_tip_than(const Graded& other) const {
    return std::pair(std::abs(track->tip), hits) < std::pair(std::abs(other.track->tip), other.hits);
  }
  bool is_better_than(const Graded& other) const {
    const auto standing = [](const Graded& of) { return std::pair(of.path.size(), of.grade); };
    return standing(*this) != standing(other) ? standing(*this) > standing(other) : has_better_tip_than(other);
  }
  bool is_like(const Graded& other, double max_chi2) const {
    const auto agree = [&](float Track::*value, int parameter) {
      return std::pow(track->*value - other.track->*value, 2) <=
             max_chi2 * (double{track->variance(parameter)} + other.track->variance(parameter));
    };
    return agree(&Track::q_over_pt, 2) && agree(&Track::cot_theta, 3);
  }
};

Grade grade_of_fit(const Track& track, const SelectionSettings& cuts) {
  const GradeSettings& limit = cuts.grades;
  int exponent = 0;
  const double fraction = 2 * std::frexp(std::min(track.pt(), limit.chi2_max_pt), &exponent) - 1;
  const double log2 =
      exponent - 1 + std::array{0.160497, 0.452172, 0.694562, 0.901964}.at(static_cast<int>(4 * fraction));
  if (track.chi2 >= limit.chi2_scale * (limit.chi2_c0 + limit.chi2_c1 * log2)) return Grade::kStrict;
  const TrackCuts& own = track.hit_count == 3 ? cuts.triplets : cuts.longer;
  const bool passes =
      std::abs(track.zip) < cuts.max_zip && std::abs(track.tip) < own.max_tip && track.pt() > own.min_pt;
  return passes ? Grade::kHighPurity : Grade::kTight;
}

/// The grade that `own` falls to in a round, if any, because of a rival with which it shares `hit`.
Grade lowered(int round, const Graded& own, const Graded& rival, int layer_of_hit, const GradeSettings& settings) {
  const bool alike = own.is_like(rival, settings.alike_chi2);
  if (round == 1 && rival.is_better_than(own) &&
      std::ranges::any_of(own.doublets(), [&](const auto& doublet) { return rival.doublets().contains(doublet); }))
    return alike ? Grade::kDup : Grade::kLoose;
  if (round == 2 && alike && rival.is_better_than(own)) return Grade::kDup;
  if (round == 3 && layer_of_hit >= settings.first_exclusive_layer && rival.grade == Grade::kHighPurity &&
      rival.path.size() > own.path.size())
    return Grade::kDup;
  if (round == 4 && own.path.size() == 3 && rival.has_better_tip_than(own)) return Grade::kLoose;
  return own.grade;
}

}  // namespace

GradedTracks grade_tracks(const Result& result, const Detector& detector, const ReconstructionSettings& settings) {
  const auto layer = [&](std::uint32_t hit) { return layer_of(result.hits[hit].module, detector); };
  std::vector<Graded> tracks;
  for (const Track& track : result.tracks) {
    Graded& own = tracks.emplace_back(Graded{&track, hits_of(track, result)});
    for (const std::uint32_t hit : own.hits) {
      if (own.path.empty() || layer(hit) != layer(own.path.back())) own.path.push_back(hit);
    }
    if (track.fitted || track.quality == Quality::kBad)
      own.grade = track.fitted ? grade_of_fit(track, settings.selection) : Grade::kBad;
  }

  GradedTracks outcome;
  for (int round = 1; round <= 4; ++round) {
    const std::vector<Graded> before = tracks;
    std::map<std::uint32_t, std::vector<std::size_t>> at_hit;
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::int64_t> at_doublet;
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (before[i].grade < Grade::kLoose) continue;
      for (const std::uint32_t hit : before[i].hits) at_hit[hit].push_back(i);
      for (const auto& doublet : before[i].doublets())
        outcome.track_pairs += round == 1 ? 2 * at_doublet[doublet]++ : 0;
    }
    for (const auto& [hit, here] : at_hit) {
      if (round == 2) outcome.track_pairs += 3 * std::ssize(here) * (std::ssize(here) - 1);
      for (const std::size_t a : here) {
        for (const std::size_t b : here) {
          if (a != b)
            tracks[a].grade =
                std::min(tracks[a].grade, lowered(round, before[a], before[b], layer(hit), settings.selection.grades));
        }
      }
    }
  }
  for (const Graded& track : tracks) outcome.grades.push_back(track.grade);
  return outcome;
}

}  // namespace pixeltrack::reference
