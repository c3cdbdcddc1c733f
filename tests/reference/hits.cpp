// Steps 3 and 4 of docs/method.md: from pixels to clusters by flood fill, and from a cluster to its hit.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <tuple>

#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

struct Coordinate {
  double position;
  double sigma;
  int size;
};

Coordinate measure(const Cluster& cluster, bool is_x, const Conditions& conditions, double border_sigma) {
  const ModuleGeometry& module = conditions.readout->modules[cluster.front().module];
  const ModuleAxis& axis = is_x ? module.x : module.y;
  const SensorSizes& sizes = conditions.readout->sensors;
  const double pitch = is_x ? sizes.pitch_x : sizes.pitch_y;
  const double thickness = cluster.front().module < kBarrelModules ? sizes.barrel_thickness : sizes.disk_thickness;
  const auto big = [&](int i) { return (is_x ? i == 79 || i == 80 : i % 52 == 0 || i % 52 == 51) ? 1 : 0; };
  const auto edge = [&](int i) {
    int pitches = 0;
    for (int below = 0; below < i; ++below) pitches += 1 + big(below);
    return pitches;
  };

  std::map<int, double> charge_at;
  for (const Pixel& pixel : cluster) charge_at[is_x ? pixel.row : pixel.column] += pixel.charge;
  const auto [a, q_a] = *charge_at.begin();
  const auto [b, q_b] = *charge_at.rbegin();
  const int lo = edge(a + 1);
  const int hi = edge(b);
  const double middle = axis.shift + pitch * ((lo + hi) / 2. - (is_x ? 81 : 216));
  double width = pitch * (2 + big(a) + big(b)) / 2;
  const double cot = (middle - axis.origin) / -module.origin_z;
  const double predicted = std::abs(thickness * cot - axis.charge_width) - pitch * (hi - lo);
  if (b == a + 1 && predicted >= 0 && predicted <= pitch) width = predicted;

  const bool border = a == 0 || b == (is_x ? 159 : 415);
  const int size =
      std::min(1023, 8 * (hi - lo + 2 + big(a) + big(b)) - static_cast<int>(8 * std::abs(q_a - q_b) / (q_a + q_b)));
  return {middle + width / 2 * (q_b - q_a) / (q_b + q_a), border ? border_sigma : axis.sigma[b > a ? 0 : 1 + big(a)],
          border ? -size : size};
}

using Place = std::tuple<int, int, int>;  ///< module, column and row

std::set<Place> find_bridges(std::span<const Pixel> pixels, const ClusterSettings& settings) {
  std::set<Place> covered;
  for (const Pixel& pixel : pixels) {
    const int places = pixel.module < 96 ? settings.layer0_morphing : pixel.module < 320 ? settings.layer1_morphing : 0;
    if ((places & 1 << pixel.module % 8) == 0) continue;
    for (int around = 0; around < 9; ++around) {
      const int column = pixel.column + around / 3 - 1;
      const int row = pixel.row + around % 3 - 1;
      if (column >= 0 && column < 416 && row >= 0 && row < 160) covered.emplace(pixel.module, column, row);
    }
  }
  std::set<Place> bridges;
  for (const auto& [module, column, row] : covered) {
    if (covered.contains({module, column - 1, row}) && covered.contains({module, column + 1, row}) &&
        (row == 0 || covered.contains({module, column, row - 1})) &&
        (row == 159 || covered.contains({module, column, row + 1})))
      bridges.emplace(module, column, row);
  }
  return bridges;
}

}  // namespace

std::vector<Cluster> find_clusters(std::span<const Pixel> pixels, const ClusterSettings& settings) {
  // A bridge is flooded as a pixel without charge, and then taken out.
  std::map<Place, Pixel> unclaimed;
  for (const auto& [module, column, row] : find_bridges(pixels, settings)) {
    unclaimed[{module, column, row}] = {static_cast<std::uint16_t>(module), static_cast<std::uint16_t>(column),
                                        static_cast<std::uint8_t>(row)};
  }
  for (const Pixel& pixel : pixels) unclaimed[{pixel.module, pixel.column, pixel.row}] = pixel;
  const auto is_pixel = [](const auto& entry) { return entry.second.charge > 0; };
  std::vector<Cluster> clusters;
  while (!unclaimed.empty()) {
    Cluster cluster = {unclaimed.extract(std::ranges::find_if(unclaimed, is_pixel)).mapped()};
    for (std::size_t next = 0; next < cluster.size(); ++next) {
      const Pixel from = cluster[next];
      for (int around = 0; around < 9; ++around) {
        const auto found = unclaimed.extract({from.module, from.column + around / 3 - 1, from.row + around % 3 - 1});
        if (found) cluster.push_back(found.mapped());
      }
      const int gap_filled = settings.layer0_gap_filling & ~settings.layer0_morphing;
      if (from.module >= 96 || (gap_filled & 1 << from.module % 8) == 0) continue;
      for (int across = 0; across < 6; ++across) {
        const auto found =
            unclaimed.extract({from.module, from.column + (across < 3 ? -2 : 2), from.row + across % 3 - 1});
        if (found) cluster.push_back(found.mapped());
      }
    }
    std::erase_if(cluster, [](const Pixel& pixel) { return pixel.charge == 0; });
    clusters.push_back(cluster);
  }
  return clusters;
}

Hit make_hit(const Cluster& cluster, const Conditions& conditions, const ClusterSettings& settings) {
  const ModuleGeometry& module = conditions.readout->modules[cluster.front().module];
  Coordinate u = measure(cluster, true, conditions, settings.border_sigma_x);
  Coordinate v = measure(cluster, false, conditions, settings.border_sigma_y);
  if (settings.raises_errors) {
    const Pixel& first = cluster.front();
    const MinSigmas& least = first.module < 96     ? settings.layer0_sigmas
                             : first.module < 1184 ? settings.barrel_sigmas
                                                   : settings.disk_sigmas;
    const bool one_row = std::ranges::all_of(cluster, [&](const Pixel& pixel) { return pixel.row == first.row; });
    const bool one_column =
        std::ranges::all_of(cluster, [&](const Pixel& pixel) { return pixel.column == first.column; });
    u.sigma = std::max<double>(u.sigma, one_row ? least.single_x : least.x);
    v.sigma = std::max<double>(v.sigma, one_column ? least.single_y : least.y);
  }
  const auto global = [&](int i) {
    return module.centre[i] + u.position * module.x.direction[i] + v.position * module.y.direction[i];
  };
  Hit hit;
  hit.module = cluster.front().module;
  hit.x_local = u.position;
  hit.y_local = v.position;
  hit.var_x = u.sigma * u.sigma;
  hit.var_y = v.sigma * v.sigma;
  hit.size_x = u.size;
  hit.size_y = v.size;
  hit.x = global(0) - conditions.beam_spot.x;
  hit.y = global(1) - conditions.beam_spot.y;
  hit.z = global(2) - conditions.beam_spot.z;
  hit.iphi = static_cast<std::int16_t>(std::lround(std::atan2(hit.y, hit.x) * 32768 / std::numbers::pi));
  for (const Pixel& pixel : cluster) hit.charge += pixel.charge;
  return hit;
}

}  // namespace pixeltrack::reference
