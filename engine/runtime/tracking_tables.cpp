#include "engine/runtime/tracking_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// By inner layer, a bit for each outer layer that it is paired with.
using PairBits = std::array<std::uint64_t, kMaxLayers>;
static_assert(kMaxLayers <= 64, "`PairBits` has a bit for each layer");

bool has_bit(std::uint64_t bits, int layer) {
  return (bits >> layer & 1) != 0;
}

/// Follows pairs outward from the last layer of `trail`. `cleared` has a bit for each layer that leads to no cycle.
void refuse_cycles(const PairBits& outward, std::vector<int>& trail, std::uint64_t& cleared) {
  const int layer = trail.back();
  for (int next = 0; next < kMaxLayers; ++next) {
    if (!has_bit(outward[layer], next) || has_bit(cleared, next)) continue;
    if (const auto again = std::find(trail.begin(), trail.end(), next); again != trail.end()) {
      throw Error(fmt::format("the preset's pairs of layers go round in a cycle: {} to {}. Each must lead outward.",
                              fmt::join(again, trail.end(), " to "), next));
    }
    trail.push_back(next);
    refuse_cycles(outward, trail, cleared);
    trail.pop_back();
  }
  cleared |= std::uint64_t{1} << layer;
}

void check_pairs(const Detector& detector, const ReconstructionSettings& settings) {
  PairBits outward = {};
  std::array<std::array<int, kMaxLayers>, 2> neighbours = {};
  for (const LayerPair& pair : settings.pairs) {
    if (!settings.uses(pair)) continue;
    if (has_bit(outward[pair.inner], pair.outer)) {
      throw Error(fmt::format("the preset lists the pair of layers {}-{} twice.", pair.inner, pair.outer));
    }
    outward[pair.inner] |= std::uint64_t{1} << pair.outer;
    for (const auto& [side, layer] : {std::pair{kOutward, pair.inner}, {kInward, pair.outer}}) {
      if (++neighbours[side][layer] <= kMaxNeighbours) continue;
      throw Error(fmt::format("the preset pairs layer {} with more than {} {} layers.", layer, kMaxNeighbours,
                              side == kInward ? "inner" : "outer"));
    }
  }
  std::uint64_t cleared = 0;
  for (int layer = 0; layer < detector.layer_count(); ++layer) {
    std::vector<int> trail = {layer};
    refuse_cycles(outward, trail, cleared);
  }
}

/// The general settings as they apply to one layer, and then its own.
LayerSettings settings_of_layer(int layer, bool is_barrel, const ReconstructionSettings& settings) {
  const LinkSettings& links = settings.links;
  const ShapeCuts& shape = settings.doublets.shape;
  LayerSettings cuts = {layer,
                        is_barrel ? links.barrel_theta : links.disk_theta,
                        links.max_dca,
                        shape.max_difference,
                        0,
                        settings.fit.layer_material};
  if (layer == 0) {
    cuts.max_dca = links.layer0_max_dca;
    cuts.max_size_difference = shape.layer0_max_difference;
    cuts.min_size = shape.layer0_min_size;
  }
  if (layer == 1) cuts.min_size = shape.layer1_min_size;
  for (const LayerSettings& own : settings.layers) {
    if (own.layer != layer) continue;
    const auto take = [&](auto member) {
      if (own.*member >= 0) cuts.*member = own.*member;
    };
    take(&LayerSettings::theta);
    take(&LayerSettings::max_dca);
    take(&LayerSettings::max_size_difference);
    take(&LayerSettings::min_size);
    take(&LayerSettings::material);
    cuts.active_min = own.active_min;
    cuts.active_max = own.active_max;
  }
  return cuts;
}

/// Only a barrel hit's size says anything about its track. It is held against the size of another barrel hit, and
/// against the doublet's slope.
PairCuts<float> cuts_of_pair(const LayerPair& pair, const Detector& detector, const ReconstructionSettings& settings) {
  const bool from_barrel = detector.layers[pair.inner].is_barrel;
  const bool to_barrel = detector.layers[pair.outer].is_barrel;
  const LayerSettings inner = settings_of_layer(pair.inner, from_barrel, settings);
  const ShapeCuts& shape = settings.doublets.shape;
  const int max_residual = to_barrel ? shape.barrel_max_residual : shape.max_residual;
  return {.window = {pair.max_delta_iphi, pair.min_z, pair.max_z, pair.max_delta_r},
          .max_size_difference = from_barrel && to_barrel ? inner.max_size_difference : INT32_MAX,
          .min_size = from_barrel && !to_barrel ? inner.min_size : 0,
          .max_size_residual = from_barrel && max_residual >= 0 ? max_residual : INT32_MAX,
          .theta = inner.theta};
}

/// The mean radius of a barrel layer's modules, or the mean z of a disk's.
float position_of(int layer, const Detector& detector) {
  const int first = detector.layers[layer].first_module;
  double sum = 0;
  for (int i = first; i < detector.end_module(layer); ++i) {
    const auto [x, y, z] = detector.modules[i].centre;
    sum += detector.layers[layer].is_barrel ? std::sqrt(double{x} * x + double{y} * y) : z;
  }
  return static_cast<float>(sum / std::max(detector.end_module(layer) - first, 1));
}

/// Refuses a setting that would have no effect, because another one that it needs is not made.
void check_prerequisites(const ReconstructionSettings& settings) {
  const auto expect = [](bool holds, const char* setting, const char* needed) {
    if (!holds) throw Error(fmt::format("a preset sets `reconstruction.{}`, which needs {}.", setting, needed));
  };
  const auto any_layer = [&](auto holds) { return std::any_of(settings.layers.begin(), settings.layers.end(), holds); };
  expect(!settings.picks_up_hits() || settings.ranks_tracks(), "selection.pick_up.max_distance",
         R"(`reconstruction.selection.cleaning = "ranked"`)");
  expect(!settings.classifier.has_weights || settings.vertices.min_hits > 3, "classifier.weights",
         "a `reconstruction.vertices.min_hits` above 3, since triplets are scored after the vertices are made");
  expect(!settings.links.fishbone_merges || settings.grades_tracks(), "links.fishbone_merges",
         R"(`reconstruction.selection.cleaning = "graded"`)");
  expect(!settings.selection.has_length_cuts() || !settings.grades_tracks(), "selection.fitted_hits",
         R"(another `reconstruction.selection.cleaning` than "graded")");
  expect(settings.fit.layer_material > 0 || !any_layer([](const LayerSettings& own) { return own.material >= 0; }),
         "layers.N.material", "a `reconstruction.fit.layer_material` above 0 for the other layers");
  const bool has_ranges = any_layer([](const LayerSettings& own) { return own.active_min < own.active_max; });
  const char* const ranges = "the `active_min` and `active_max` of the layers under `reconstruction.layers`";
  expect(has_ranges || settings.selection.ranking.missing_layer_cost == 0, "selection.ranking.missing_layer_cost",
         ranges);
  for (const LengthCuts& cuts : settings.selection.by_length)
    expect(has_ranges || cuts.max_missing_layers == kMaxLayers, "selection.fitted_hits.N.max_missing_layers", ranges);
}

}  // namespace

void check_preset(const Detector& detector, const ReconstructionSettings& settings) {
  if (settings.detector != detector.name) {
    throw Error(
        fmt::format("the conditions describe the detector `{}`, but a preset's `reconstruction.detector` is `{}`. Give "
                    "settings that "
                    "name this detector and list its pairs of layers.",
                    detector.name, settings.detector));
  }
  if (settings.pairs.empty()) throw Error("a preset lists no pair of layers under `reconstruction.doublets.pairs`.");
  const auto expect_layer = [&](int layer, const std::string& setting) {
    if (layer >= 0 && layer < detector.layer_count()) return;
    throw Error(fmt::format("a preset has the setting `reconstruction.{}`, but the layers of `{}` are 0 to {}.",
                            setting, detector.name, detector.layer_count() - 1));
  };
  for (const LayerPair& pair : settings.pairs) {
    for (const int layer : {pair.inner, pair.outer})
      expect_layer(layer, fmt::format("doublets.pairs.{}-{}", pair.inner, pair.outer));
  }
  for (const LayerSettings& own : settings.layers) expect_layer(own.layer, fmt::format("layers.{}", own.layer));
  check_pairs(detector, settings);
  check_prerequisites(settings);
}

void make_cut_tables(const Detector& detector, const ReconstructionSettings& settings, CutTables& tables) {
  check_preset(detector, settings);
  std::memset(static_cast<void*>(&tables), 0, sizeof(tables));
  tables.layer_count = detector.layer_count();
  for (const LayerPair& pair : settings.pairs) {
    if (!settings.uses(pair)) continue;
    tables.pairs[tables.pair_index(pair.inner, pair.outer)] = cuts_of_pair(pair, detector, settings);
    tables.starts_tracks[tables.pair_index(pair.inner, pair.outer)] = settings.starts_tracks(pair);
    tables.extra_cuts[tables.pair_index(pair.inner, pair.outer)] = pair.extra;
    tables.has_extra_cuts |= pair.extra != ExtraPairCuts();
  }
  for (int layer = 0; layer < tables.layer_count; ++layer) {
    for (const Side side : {kInward, kOutward}) {
      int& end = tables.first_neighbour[side][layer + 1] = tables.begin(side, layer);
      for (const LayerPair& pair : settings.pairs) {
        if (!settings.uses(pair) || (side == kInward ? pair.outer : pair.inner) != layer) continue;
        const PairCuts<float>& cuts = tables.pairs[tables.pair_index(pair.inner, pair.outer)];
        tables.neighbours[side][end++] = {cuts.window, side == kInward ? pair.inner : pair.outer,
                                          cuts.max_size_difference, cuts.min_size};
      }
    }
    const auto has_pairs = [&](Side side) { return tables.begin(side, layer) < tables.end(side, layer); };
    const bool is_barrel = detector.layers[layer].is_barrel;
    const LayerSettings own = settings_of_layer(layer, is_barrel, settings);
    tables.layers[layer] = {own.theta, own.max_dca, is_barrel, has_pairs(kInward) && has_pairs(kOutward)};
    tables.material[layer] = own.material;
    if (own.active_min < own.active_max) {
      tables.surfaces[tables.surface_count++] = {position_of(layer, detector), own.active_min, own.active_max,
                                                 is_barrel};
    }
  }
}

std::vector<ModuleRow<float>> make_module_rows(const Detector& detector) {
  std::vector<ModuleRow<float>> rows;
  for (int layer = 0; layer < detector.layer_count(); ++layer) {
    for (int i = detector.layers[layer].first_module; i < detector.end_module(layer); ++i) {
      const Module& module = detector.modules[i];
      rows.push_back({module.x_axis, module.y_axis, layer, module.has_unreliable_sizes ? 1 : 0});
    }
  }
  return rows;
}

}  // namespace pixeltrack
