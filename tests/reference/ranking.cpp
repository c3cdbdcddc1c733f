// The cuts on fitted tracks, ranked cleaning and the picking up of hits (step 9 of docs/method.md), in double
// precision.
#include <algorithm>
#include <cmath>
#include <complex>
#include <set>
#include <tuple>

#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

using Vector = std::array<double, 3>;

Vector step_between(const Hit& from, const Hit& to) {
  return {double{to.x} - from.x, double{to.y} - from.y, double{to.z} - from.z};
}

/// One fitted track, with all that judging it takes.
struct Candidate {
  const Track& track;
  const Result& result;
  const Detector& detector;
  const ReconstructionSettings& settings;
  HitNumbers hits = hits_of(track, result);

  int fitted_hits() const { return std::min<int>(hits.size(), settings.fit.max_hits); }
  double curvature() const { return double{track.q_over_pt} * settings.field; }

  bool crosses(const LayerSettings& layer) const {
    const bool is_barrel = detector.layers[layer.layer].is_barrel;
    const int first = detector.layers[layer.layer].first_module;
    const int end = detector.end_module(layer.layer);
    double position = 0;
    for (int i = first; i < end; ++i) {
      const auto [x, y, z] = detector.modules[i].centre;
      position += (is_barrel ? std::hypot(x, y) : z) / static_cast<double>(end - first);
    }
    const double k = curvature();
    const double arc =
        is_barrel ? position * (1 + std::pow(k * position, 2) / 24) : (position - track.zip) / track.cot_theta;
    const double place = is_barrel ? track.zip + track.cot_theta * arc : arc * (1 - std::pow(k * arc, 2) / 24);
    return arc > 0 && std::abs(k * arc) < 1.5 && place > layer.active_min && place < layer.active_max;
  }

  int missing_layers() const {
    const auto crossed =
        std::ranges::count_if(settings.layers, [&](const LayerSettings& layer) { return crosses(layer); });
    return std::max<int>(crossed - std::ssize(hits), 0);
  }

  double cost() const {
    const RankingSettings& ranking = settings.selection.ranking;
    double sum = track.chi2 * (2. * fitted_hits() - 5) + ranking.missing_layer_cost * double{1} * missing_layers() +
                 std::pow(track.tip, 2) / (std::max(track.variance(1), 0.F) + std::pow(ranking.beam_sigma, 2));
    const ShapeCuts& shape = settings.doublets.shape;
    for (const std::uint32_t hit : hits) {
      const SpacePoint<float> point = space_point(result.hits[hit], detector, settings);
      if (ranking.size_sigma == 0 || !detector.layers[point.layer].is_barrel) continue;
      const double pull =
          (point.shape_size - double{shape.size_per_slope} * std::abs(track.cot_theta) - shape.size_offset) /
          ranking.size_sigma;
      sum += point.shape_size > 0 ? std::min<double>(pull * pull, ranking.max_size_cost) : ranking.no_size_cost;
    }
    return sum;
  }

  /// Ranks are floats, so costs that differ by less than their precision tie.
  float rank() const {
    return static_cast<float>(cost() +
                              settings.selection.ranking.hit_reward * (double{kLongestNtuplet} - std::ssize(hits)));
  }

  Vector tangent(std::size_t i) const {
    const bool is_last = i + 1 == hits.size();
    const std::size_t from = is_last ? i - 1 : i;
    const Vector chord = step_between(result.hits[hits[from]], result.hits[hits[from + 1]]);
    const double half_turn = std::asin(curvature() * std::hypot(chord[0], chord[1]) / 2);
    const std::complex xy = std::complex(chord[0], chord[1]) * std::polar(1., is_last ? -half_turn : half_turn);
    const double length = std::hypot(chord[0], chord[1], chord[2]);
    return {xy.real() / length, xy.imag() / length, chord[2] / length};
  }

  /// Its hit `i` and those that it can pick up there, in the order of flight.
  HitNumbers reach(std::size_t i) const {
    const PickUpSettings& limits = settings.selection.pick_up;
    const Hit& own = result.hits[hits[i]];
    const Vector t = tangent(i);
    std::set<std::tuple<double, std::uint32_t, double>> near;  // distance, hit, advance
    for (std::uint32_t hit = 0; hit < result.hits.size() && limits.max_distance > 0; ++hit) {
      const Hit& other = result.hits[hit];
      if (std::abs(static_cast<std::int16_t>(other.iphi - own.iphi)) > limits.max_delta_iphi) continue;
      if (layer_of(other.module, detector) != layer_of(own.module, detector)) continue;
      const Vector v = step_between(own, other);
      const double advance = v[0] * t[0] + v[1] * t[1] + v[2] * t[2];
      const double distance = std::hypot(v[0] - advance * t[0], v[1] - advance * t[1], v[2] - advance * t[2]);
      if (distance <= limits.max_distance) near.emplace(distance, hit, advance);
    }
    std::set<int> modules = {own.module};
    std::set<std::pair<double, std::uint32_t>> chosen = {{0, hits[i]}};
    for (const auto& [distance, hit, advance] : near) {
      if (chosen.size() < 4 && modules.insert(result.hits[hit].module).second) chosen.emplace(advance, hit);
    }
    HitNumbers in_order;
    for (const auto& [advance, hit] : chosen) in_order.push_back(hit);
    return in_order;
  }
};

/// The hits of the same layer in the bins of 64 iphi that a window around `own` touches.
std::int64_t count_candidates(const Hit& own, const Result& result, const Detector& detector, int max_delta_iphi) {
  const int start = (own.iphi - max_delta_iphi) & 0xFFFF;
  return std::ranges::count_if(result.hits, [&](const Hit& other) {
    const int bins_ahead = ((other.iphi & 0xFFFF) / 64 - start / 64) & 1023;
    return bins_ahead <= (start % 64 + 2 * max_delta_iphi) / 64 &&
           layer_of(other.module, detector) == layer_of(own.module, detector);
  });
}

}  // namespace

bool passes_cuts(const Track& track, const Result& result, const Detector& detector,
                 const ReconstructionSettings& settings) {
  const SelectionSettings& cuts = settings.selection;
  const double scale = settings.fit.method == FitMethod::kRiemann ? cuts.riemann_chi2_scale : cuts.chi2_scale;
  const double p = std::min(track.pt(), cuts.chi2_max_pt);
  double polynomial = 0;
  for (int power = 0; power < 4; ++power) polynomial += cuts.chi2_polynomial[power] * std::pow(p, power);
  const TrackCuts& general = track.hit_count == 3 ? cuts.triplets : cuts.longer;
  const Candidate candidate = {track, result, detector, settings};
  const LengthCuts& own = cuts.by_length[candidate.fitted_hits() - 3];
  return cuts.chi2_factor * track.chi2 < scale * polynomial && std::abs(track.zip) < cuts.max_zip &&
         std::abs(track.tip) < general.max_tip && track.pt() > general.min_pt && track.chi2 <= own.max_chi2 &&
         std::abs(track.tip) <= own.max_tip && std::abs(track.zip) <= own.max_zip && track.pt() >= own.min_pt &&
         candidate.missing_layers() <= own.max_missing_layers &&
         (own.max_cost == kNoLimit || candidate.cost() <= own.max_cost);
}

RankedTracks clean_by_rank(const Result& result, const Detector& detector, const ReconstructionSettings& settings) {
  RankedTracks outcome;
  std::set<std::tuple<float, HitNumbers, std::size_t>> ranked;
  std::map<std::uint32_t, std::int64_t> uses;
  for (std::size_t row = 0; row < result.tracks.size(); ++row) {
    if (!result.tracks[row].fitted || !passes_cuts(result.tracks[row], result, detector, settings)) continue;
    const Candidate candidate = {result.tracks[row], result, detector, settings};
    ranked.emplace(candidate.rank(), candidate.hits, row);
    for (const std::uint32_t hit : candidate.hits) ++uses[hit];
  }
  for (const auto& [hit, tracks] : uses) {
    outcome.pick_up_candidates +=
        tracks * count_candidates(result.hits[hit], result, detector, settings.selection.pick_up.max_delta_iphi);
  }
  std::set<std::uint32_t> taken;
  for (const auto& [rank, hits, row] : ranked) {
    if (std::ranges::any_of(hits, [&](std::uint32_t hit) { return taken.contains(hit); })) continue;
    HitNumbers all;
    for (std::size_t i = 0; i < hits.size(); ++i) {
      for (const std::uint32_t hit : Candidate{result.tracks[row], result, detector, settings}.reach(i)) {
        if (taken.insert(hit).second) all.push_back(hit);
      }
    }
    outcome.kept[all] = row;
  }
  return outcome;
}

}  // namespace pixeltrack::reference
