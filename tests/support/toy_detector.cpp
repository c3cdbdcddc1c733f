#include "tests/support/toy_detector.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace pixeltrack::test {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kHalfLength = 28;  // of the cylinders
constexpr double kDiskRadius = 22;
constexpr int kModulesPerLayer = 1024;  // so that 64 layers have `kMaxModules`

}  // namespace

ToyDetector::ToyDetector(unsigned seed, int layers) : random_(seed) {
  const int cylinders = std::min(layers, 3 + static_cast<int>(random_() % 4));
  double radius = uniform(2, 4);
  std::array<double, 2> distance = {kHalfLength, kHalfLength};
  for (int i = 0; i < layers; ++i) {
    const bool is_barrel = i < cylinders;
    if (is_barrel && i > 0 && !one_in(8)) radius += uniform(2, 5);
    if (!is_barrel) distance[i % 2] += uniform(3, 12);
    const double place = is_barrel ? radius : i % 2 == 0 ? distance[0] : -distance[1];
    surfaces_.push_back({is_barrel, static_cast<float>(place), one_in(12)});
  }
  std::shuffle(surfaces_.begin(), surfaces_.end(), random_);
  conditions.detector.name = preset.detector = "toy";
  for (const Surface& surface : surfaces_) add_layer(surface);
  add_pairs();
  preset.ideal_conditions = one_in(2);
  preset.quadruplets = one_in(6);
  preset.fit.max_hits = one_in(2) ? 4 : 5;
  preset.fit.method = one_in(2) ? FitMethod::kBrokenLine : FitMethod::kRiemann;
  preset.doublets.max_z0 = static_cast<float>(uniform(5, 25));
}

void ToyDetector::add_layer(const Surface& surface) {
  Detector& detector = conditions.detector;
  const int layer = detector.layer_count();
  detector.layers.push_back({surface.is_barrel, detector.module_count()});
  for (int i = 0; i < kModulesPerLayer; ++i) {
    const auto cos = static_cast<float>(std::cos(kTurn * i / kModulesPerLayer));
    const auto sin = static_cast<float>(std::sin(kTurn * i / kModulesPerLayer));
    const float r = surface.is_barrel ? surface.place : 10;
    detector.modules.push_back({{r * cos, r * sin, surface.is_barrel ? 0 : surface.place},
                                {-sin, cos, 0},
                                surface.is_barrel ? std::array<float, 3>{0, 0, 1} : std::array<float, 3>{cos, sin, 0},
                                one_in(4)});
  }
  if (one_in(3)) return;
  const auto own = [&](double low, double high) { return static_cast<float>(one_in(3) ? -1 : uniform(low, high)); };
  preset.layers.push_back(
      {layer, own(0.001, 0.008), own(0.03, 0.4), static_cast<int>(own(5, 40)), static_cast<int>(own(0, 50))});
}

/// Each layer is paired with the next few that a track can meet.
void ToyDetector::add_pairs() {
  const auto distance = [](const Surface& surface) { return std::abs(surface.place); };
  for (int inner = 0; inner < std::ssize(surfaces_); ++inner) {
    const Surface& from = surfaces_[inner];
    std::vector<int> beyond;
    for (int outer = 0; outer < std::ssize(surfaces_); ++outer) {
      const Surface& to = surfaces_[outer];
      const bool is_farther = std::pair(distance(to), outer) > std::pair(distance(from), inner);
      if (is_farther && (from.is_barrel || from.place * to.place > 0)) beyond.push_back(outer);
    }
    std::ranges::stable_sort(beyond, {}, [&](int layer) { return distance(surfaces_[layer]); });
    beyond.resize(std::min<std::size_t>(beyond.size(), from.is_barrel ? 7 : 2));
    for (const int outer : beyond) {
      LayerPair pair = {inner, outer, one_in(15) ? 16384 : static_cast<int>(uniform(200, 1200))};
      if (one_in(2)) pair.max_delta_r = static_cast<float>(uniform(4, 15));
      if (from.is_barrel && one_in(2)) pair.min_z = static_cast<float>(uniform(-25, 0));
      if (from.is_barrel && one_in(2)) pair.max_z = static_cast<float>(uniform(0, 25));
      pair.starts_triplets = !one_in(4);
      pair.jump = one_in(5);
      pair.enabled = !one_in(15);
      preset.pairs.push_back(pair);
    }
  }
  preset.pairs.erase(preset.pairs.begin(), preset.pairs.begin() + kPhase1Pairs.size());
}

void ToyDetector::vary_method() {
  const auto real = [&](double low, double high) { return static_cast<float>(uniform(low, high)); };
  const auto sometimes = [&](float& setting, double low, double high) {
    if (one_in(4)) setting = real(low, high);
  };
  has_overlaps_ = true;
  preset.max_hits = one_in(2) ? kLongestNtuplet : 4 + static_cast<int>(random_() % 4);
  sometimes(preset.field_z2, -1e-5, 1e-5);
  sometimes(preset.field_z4, -1e-10, 0);
  sometimes(preset.doublets.shape.size_offset, 0, 12);
  if (one_in(2)) preset.doublets.shape.barrel_max_residual = 22;
  preset.links.fishbone_within_layer = !one_in(3);
  preset.links.kill_shortcuts = !one_in(4);
  preset.fit.max_hits = 4 + static_cast<int>(random_() % 3);
  preset.fit.spread_hits = one_in(2);
  if (one_in(2)) preset.fit.layer_material = real(0.005, 0.03);
  for (LayerPair& pair : preset.pairs) {
    if (!one_in(3)) continue;
    ExtraPairCuts& cuts = pair.extra;
    sometimes(cuts.min_r, 0, 6);
    sometimes(cuts.max_r, 6, 20);
    sometimes(cuts.outer_min_z, -80, 0);
    sometimes(cuts.outer_max_z, 0, 80);
    sometimes(cuts.outer_min_r, 0, 8);
    sometimes(cuts.outer_max_r, 8, 22);
    sometimes(cuts.min_delta_z, -15, 0);
    sometimes(cuts.max_delta_z, 0, 15);
    sometimes(cuts.min_radius, 80, 200);
  }
  for (LayerSettings& layer : preset.layers) {
    if (preset.fit.layer_material > 0) sometimes(layer.material, 0.001, 0.05);
    layer.active_min = surfaces_[layer.layer].is_barrel ? real(-kHalfLength, -10) : real(1, 4);
    layer.active_max = real(10, kDiskRadius);
  }
  SelectionSettings& selection = preset.selection;
  for (LengthCuts& cuts : selection.by_length) {
    sometimes(cuts.max_chi2, 0.2, 3);
    sometimes(cuts.max_tip, 0.003, 0.05);
    sometimes(cuts.max_zip, 3, 8);
    sometimes(cuts.min_pt, 1, 2);
    sometimes(cuts.max_cost, 5, 40);
    if (one_in(3) && !preset.layers.empty()) cuts.max_missing_layers = static_cast<int>(random_() % 2);
  }
  selection.ranking = {real(0, 12),       preset.layers.empty() ? 0 : real(0, 5),
                       real(0.001, 0.01), one_in(3) ? 0 : real(4, 20),
                       real(2, 9),        real(0, 3)};
  if (one_in(4)) return;
  selection.cleaning = Cleaning::kRanked;
  if (!one_in(4)) selection.pick_up = {real(0.003, 0.1), one_in(6) ? 16384 : static_cast<int>(uniform(10, 200))};
}

Hit ToyDetector::hit_at(int layer, double r, double phi, double z, double slope) {
  constexpr double kError = 0.002;
  phi += uniform(-kError, kError) / r;
  (surfaces_[layer].is_barrel ? z : r) += uniform(-kError, kError);
  const int in_layer = static_cast<int>(std::lround(phi / kTurn * kModulesPerLayer)) & (kModulesPerLayer - 1);
  return {
      .module = static_cast<std::uint16_t>(layer * kModulesPerLayer + in_layer),
      .size_y = static_cast<std::int16_t>(one_in(10) ? -8 : std::min(15.2 * std::abs(slope) + uniform(1, 24), 1000.)),
      .var_x = static_cast<float>(uniform(1e-6, 4e-6)),
      .var_y = static_cast<float>(uniform(1e-6, 9e-6)),
      .x = static_cast<float>(r * std::cos(phi)),
      .y = static_cast<float>(r * std::sin(phi)),
      .z = static_cast<float>(z)};
}

HitColumns ToyDetector::simulate(int tracks) {
  std::vector<Hit> hits;
  for (int track = 0; track < tracks; ++track) {
    const double curvature = uniform(-0.012, 0.012);
    const double phi0 = uniform(0, kTurn);
    const double z0 = uniform(-1, 1) > 0 ? 1.5 : uniform(-8, 8);
    const double slope = std::sinh(uniform(-4.5, 4.5));
    for (int layer = 0; layer < std::ssize(surfaces_); ++layer) {
      const Surface& surface = surfaces_[layer];
      const double arc =
          surface.is_barrel ? 2 * std::asin(surface.place * curvature / 2) / curvature : (surface.place - z0) / slope;
      const double r = surface.is_barrel ? surface.place : 2 * std::sin(arc * curvature / 2) / curvature;
      const double z = z0 + slope * arc;
      const bool is_inside = surface.is_barrel ? std::abs(z) < kHalfLength : arc > 1 && arc < kDiskRadius;
      if (surface.is_dead || !is_inside) continue;
      hits.push_back(hit_at(layer, r, phi0 + arc * curvature / 2, z, slope));
      // A second hit as overlapping modules give, or a hit that no track made.
      if (!has_overlaps_ && one_in(10)) {
        hits.push_back(hits.back());
        hits.back().module ^= 1;
      }
      // Copies in one place would leave the ranking of their tracks to rounding, so these lie along the track.
      const int overlaps = has_overlaps_ && one_in(5) ? 1 + static_cast<int>(random_() % 5) / 4 * 4 : 0;
      for (int i = 0; i < overlaps; ++i) {
        const double further = uniform(-0.2, 0.2) / std::hypot(1, slope);
        hits.push_back(hit_at(layer, r + further, phi0 + (arc + further) * curvature / 2, z + slope * further, slope));
        hits.back().module ^= 2 + random_() % 4;
      }
      if (one_in(5)) hits.push_back(hit_at(layer, r, uniform(0, kTurn), z, slope));
    }
  }
  std::shuffle(hits.begin(), hits.end(), random_);
  return HitColumns(hits);
}

}  // namespace pixeltrack::test
