// Steps 3 and 4 of docs/method.md: from pixels to clusters by flood fill, and from a cluster to its hit.
#include <algorithm>
#include <cmath>
#include <numbers>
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

}  // namespace

std::vector<Cluster> find_clusters(std::span<const Pixel> pixels) {
  std::map<std::tuple<int, int, int>, Pixel> unclaimed;
  for (const Pixel& pixel : pixels) unclaimed[{pixel.module, pixel.column, pixel.row}] = pixel;
  std::vector<Cluster> clusters;
  while (!unclaimed.empty()) {
    Cluster cluster = {unclaimed.extract(unclaimed.begin()).mapped()};
    for (std::size_t next = 0; next < cluster.size(); ++next) {
      const Pixel from = cluster[next];
      for (int around = 0; around < 9; ++around) {
        const auto found = unclaimed.extract({from.module, from.column + around / 3 - 1, from.row + around % 3 - 1});
        if (found) cluster.push_back(found.mapped());
      }
    }
    clusters.push_back(cluster);
  }
  return clusters;
}

Hit make_hit(const Cluster& cluster, const Conditions& conditions, const ClusterSettings& settings) {
  const ModuleGeometry& module = conditions.readout->modules[cluster.front().module];
  const Coordinate u = measure(cluster, true, conditions, settings.border_sigma_x);
  const Coordinate v = measure(cluster, false, conditions, settings.border_sigma_y);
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
