#include "engine/runtime/vertex_products.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace pixeltrack {
namespace {

using Vector = std::array<double, 3>;
using Matrix = std::array<Vector, 3>;

double dot(const Vector& a, const Vector& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/// By cofactors, for a symmetric matrix.
Matrix inverse(const Matrix& m) {
  Matrix cofactors;
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      cofactors[i][j] = m[(i + 1) % 3][(j + 1) % 3] * m[(i + 2) % 3][(j + 2) % 3] -
                        m[(i + 1) % 3][(j + 2) % 3] * m[(i + 2) % 3][(j + 1) % 3];
    }
  }
  const double determinant = dot(m[0], cofactors[0]);
  for (Vector& row : cofactors) {
    for (double& value : row) value /= determinant;
  }
  return cofactors;
}

/// A track's tip or zip. Near the beam a track is a straight line, so both are linear in the position of its vertex.
struct Measurement {
  Vector derivatives;
  double value;
  double weight;

  double chi2(const Vector& vertex) const {
    const double residual = value - dot(derivatives, vertex);
    return weight * residual * residual;
  }
};
using Line = std::array<Measurement, 2>;

Line line_of(const Track& track) {
  const double sin = std::sin(double{track.phi});
  const double cos = std::cos(double{track.phi});
  const auto weight = [&](int parameter) { return track.variance(parameter) > 0 ? 1. / track.variance(parameter) : 0; };
  return {{{{sin, -cos, 0}, track.tip, weight(1)},
           {{-track.cot_theta * cos, -track.cot_theta * sin, 1}, track.zip, weight(4)}}};
}

double chi2_of(const Line& line, const Vector& vertex) {
  return line[0].chi2(vertex) + line[1].chi2(vertex);
}

struct Solution {
  Vector position;
  Matrix covariance;
};

Solution solve(std::span<const Line> lines) {
  // This weak pull towards the beam, with a width of 1 cm, keeps the errors finite where the tracks fix no point.
  Matrix weights = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 0}}};
  Vector sums = {};
  for (const Line& line : lines) {
    for (const Measurement& measured : line) {
      for (int i = 0; i < 3; ++i) {
        sums[i] += measured.weight * measured.derivatives[i] * measured.value;
        for (int j = 0; j < 3; ++j)
          weights[i][j] += measured.weight * measured.derivatives[i] * measured.derivatives[j];
      }
    }
  }
  const Matrix covariance = inverse(weights);
  return {{dot(covariance[0], sums), dot(covariance[1], sums), dot(covariance[2], sums)}, covariance};
}

/// Tracks from decays would pull the vertex aside. So it is fitted again and again, to the tracks that are within a
/// falling limit on chi2 from the fit before, as long as those are at least two.
VertexPosition fit_position(const std::vector<Line>& lines) {
  std::vector<Line> used = lines;
  Solution fit = solve(used);
  for (const double max_chi2 : {1024., 256., 64., 16.}) {
    std::vector<Line> near;
    for (const Line& line : lines) {
      if (chi2_of(line, fit.position) <= max_chi2) near.push_back(line);
    }
    if (near.size() < 2) break;
    used = std::move(near);
    fit = solve(used);
  }
  double chi2 = 0;
  for (const Line& line : used) chi2 += chi2_of(line, fit.position);
  const auto single = [](double value) { return static_cast<float>(value); };
  const Matrix& c = fit.covariance;
  return {single(fit.position[0]),
          single(fit.position[1]),
          single(fit.position[2]),
          {single(c[0][0]), single(c[0][1]), single(c[0][2]), single(c[1][1]), single(c[1][2]), single(c[2][2])},
          single(chi2),
          2 * static_cast<int>(used.size()) - 3};
}

}  // namespace

void find_nearest_vertices(const VertexSettings& settings, Result& result) {
  const auto z_of = [&](int vertex) { return result.vertices[vertex].z; };
  std::vector<int> by_z(result.vertices.size());
  std::iota(by_z.begin(), by_z.end(), 0);
  std::ranges::stable_sort(by_z, {}, z_of);
  for (Track& track : result.tracks) {
    track.nearest_vertex = track.vertex;
    if (track.vertex >= 0 || !track.fitted) continue;
    float nearest = INFINITY;
    const auto consider = [&](int vertex) {
      const float distance = std::abs(z_of(vertex) - track.zip);
      const float variance = track.variance(4) + 1 / result.vertices[vertex].weight;
      if (distance >= nearest || distance * distance > settings.compatible_chi2 * variance) return;
      nearest = distance;
      track.nearest_vertex = vertex;
    };
    const auto above = std::ranges::lower_bound(by_z, track.zip, {}, z_of);
    if (above != by_z.begin()) consider(above[-1]);
    if (above != by_z.end()) consider(*above);
  }
}

void fit_vertex_positions(Result& result) {
  std::vector<std::vector<Line>> lines(result.vertices.size());
  for (const Track& track : result.tracks) {
    if (track.vertex >= 0) lines[track.vertex].push_back(line_of(track));
  }
  for (const std::vector<Line>& own : lines) result.vertex_positions.push_back(fit_position(own));
}

}  // namespace pixeltrack
