#include "engine/monitor/beam_fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "engine/conditions/conditions.h"

namespace pixeltrack {
namespace {

// CMS's cuts, but for the hits: fake triplets centre on whatever beam spot was assumed, and would hide an offset.
constexpr int kFewestHits = 4;
constexpr float kMinPt = 1;
constexpr float kMaxCotTheta = 5.466F;  // |eta| = 2.4
constexpr float kMaxChi2 = 30;
constexpr int kFewestVertexNdof = 6;  // seven tracks
constexpr std::size_t kTooFewVertices = 20;
/// Stands in for the beam's width, in the tracks' weights.
constexpr double kNominalWidth = 0.006;

template <std::size_t N>
using Column = std::array<double, N>;
template <std::size_t N>
using Square = std::array<Column<N>, N>;

double squared(double value) {
  return value * value;
}

template <std::size_t N>
double dot_product(const Column<N>& a, const Column<N>& b) {
  double sum = 0;
  for (std::size_t i = 0; i < N; ++i) sum += a[i] * b[i];
  return sum;
}

template <std::size_t N>
Column<N> times(const Square<N>& matrix, const Column<N>& column) {
  Column<N> product;
  for (std::size_t i = 0; i < N; ++i) product[i] = dot_product(matrix[i], column);
  return product;
}

/// Gauss-Jordan elimination of a matrix of normal equations. Gives nothing if that is singular.
template <std::size_t N>
std::optional<Square<N>> inverted(const Square<N>& normal) {
  Square<N> m = normal;
  for (std::size_t k = 0; k < N; ++k) {
    const double pivot = std::exchange(m[k][k], 1);
    if (!(pivot > 1e-9 * std::abs(normal[k][k]))) return std::nullopt;
    for (double& entry : m[k]) entry /= pivot;
    for (std::size_t i = 0; i < N; ++i) {
      const double factor = i == k ? 0 : std::exchange(m[i][k], 0);
      for (std::size_t j = 0; j < N; ++j) m[i][j] -= factor * m[k][j];
    }
  }
  return m;
}

/// A track in the detector's frame. If it comes from the line (x + a z, y + b z), then d0 = `gradient` . (x, y, a, b).
struct Crossing {
  double sin_phi;
  double cos_phi;
  double z;
  double d0;
  double variance;
  std::int64_t vertex;  ///< differs between events; negative for none

  Column<4> gradient() const { return {sin_phi, -cos_phi, z * sin_phi, -z * cos_phi}; }
  double residual(const Column<4>& line) const { return d0 - dot_product(gradient(), line); }
};

/// The tracks of a vertex come one after another.
std::vector<Crossing> crossings_of(std::span<const std::shared_ptr<const BeamSample>> samples) {
  std::vector<Crossing> crossings;
  std::int64_t event = 0;
  for (const auto& sample : samples) {
    const BeamSpot& origin = sample->assumed;
    for (const BeamSample::KeptTrack& track : sample->tracks) {
      const double sin_phi = std::sin(track.phi);
      const double cos_phi = std::cos(track.phi);
      crossings.push_back({sin_phi, cos_phi, double{track.zip} + origin.z,
                           track.tip + origin.x * sin_phi - origin.y * cos_phi, track.tip_variance,
                           track.vertex < 0 ? -1 : event << 32 | track.vertex});
    }
    std::ranges::stable_sort(std::span(crossings).last(sample->tracks.size()), {}, &Crossing::vertex);
    ++event;
  }
  return crossings;
}

struct BeamLine {
  Column<4> parameters = {};
  Square<4> covariance = {};
  std::size_t tracks = 0;
};

/// Least squares, with the tracks that pass within `reach` of the line `before`.
std::optional<BeamLine> fit_line_near(std::span<const Crossing> crossings, const Column<4>& before, double reach) {
  Square<4> normal = {};
  Column<4> sums = {};
  std::size_t tracks = 0;
  for (const Crossing& crossing : crossings) {
    if (std::abs(crossing.residual(before)) > reach) continue;
    const Column<4> gradient = crossing.gradient();
    const double weight = 1 / (crossing.variance + squared(kNominalWidth));
    for (int i = 0; i < 4; ++i) {
      sums[i] += weight * gradient[i] * crossing.d0;
      for (int j = 0; j < 4; ++j) normal[i][j] += weight * gradient[i] * gradient[j];
    }
    ++tracks;
  }
  const std::optional<Square<4>> covariance = inverted(normal);
  if (tracks <= kTooFewBeamTracks || !covariance) return std::nullopt;
  return BeamLine{times(*covariance, sums), *covariance, tracks};
}

/// Fits again and again within a shrinking reach of the last line, for as long as that keeps over 90 % of the tracks.
std::optional<BeamLine> fit_line(std::span<const Crossing> crossings) {
  constexpr int kMostRounds = 30;  // the reach is then below a micrometre
  std::optional<BeamLine> line = fit_line_near(crossings, {}, INFINITY);
  double reach = 4;
  for (int round = 0; line && round < kMostRounds; ++round, reach /= 1.5) {
    const std::optional<BeamLine> next = fit_line_near(crossings, line->parameters, reach);
    if (!next || 10 * next->tracks <= 9 * crossings.size()) break;
    line = next;
  }
  return line;
}

/// One vertex's part of the normal equations for (sigma_x^2, sigma_y^2).
struct WidthEquations {
  Square<2> normal;
  Column<2> sums;
};

/// Two tracks of a vertex have residuals r1 and r2 with <r1 r2> = sigma_x^2 sin1 sin2 + sigma_y^2 cos1 cos2. Each sum
/// over pairs is the square of a sum over tracks, less the tracks' own squares. `width2` is the present guess at the
/// squared width. Gives nothing if there is no pair.
std::optional<WidthEquations> equations_of_vertex(std::span<const Crossing> tracks, const Column<4>& line,
                                                  double width2) {
  constexpr double kMaxPull = 3;  // keeps most tracks from decays out
  Column<5> sums = {};
  Column<5> squares = {};
  int used = 0;
  for (const Crossing& track : tracks) {
    const double r = track.residual(line);
    if (squared(r) > squared(kMaxPull) * (track.variance + width2)) continue;
    const double s = track.sin_phi;
    const double c = track.cos_phi;
    const Column<5> terms = {s * s, s * c, c * c, r * s, r * c};
    for (int i = 0; i < 5; ++i) {
      sums[i] += terms[i] / track.variance;
      squares[i] += squared(terms[i] / track.variance);
    }
    ++used;
  }
  if (used < 2) return std::nullopt;
  // A vertex is only one draw from the beam, so its weight must level off once its tracks resolve that width.
  const double weight = 1 / squared(1 + width2 * (sums[0] + sums[2]) / 2);
  const auto of_pairs = [&](int i) { return weight * (squared(sums[i]) - squares[i]); };
  return WidthEquations{{{{of_pairs(0), of_pairs(1)}, {of_pairs(1), of_pairs(2)}}}, {of_pairs(3), of_pairs(4)}};
}

struct SquaredWidths {
  Column<2> values;
  Column<2> errors;
};

std::optional<SquaredWidths> solve_for_widths(std::span<const WidthEquations> vertices) {
  WidthEquations total = {};
  for (const WidthEquations& vertex : vertices) {
    for (int i = 0; i < 2; ++i) {
      total.sums[i] += vertex.sums[i];
      for (int j = 0; j < 2; ++j) total.normal[i][j] += vertex.normal[i][j];
    }
  }
  const std::optional<Square<2>> inverse = inverted(total.normal);
  if (vertices.size() <= kTooFewVertices || !inverse) return std::nullopt;
  SquaredWidths widths = {times(*inverse, total.sums), {}};
  // Pairs that share a track are not independent, so the errors come from how the vertices scatter.
  for (const WidthEquations& vertex : vertices) {
    const Column<2> expected = times(vertex.normal, widths.values);
    const Column<2> pull = times(*inverse, {vertex.sums[0] - expected[0], vertex.sums[1] - expected[1]});
    for (int i = 0; i < 2; ++i) widths.errors[i] = std::hypot(widths.errors[i], pull[i]);
  }
  return widths;
}

std::optional<SquaredWidths> fit_widths(std::span<const Crossing> crossings, const Column<4>& line) {
  constexpr int kRounds = 4;
  std::optional<SquaredWidths> widths;
  for (int round = 0; round < kRounds && (widths || round == 0); ++round) {
    const double width2 = widths ? std::max({widths->values[0], widths->values[1], 0.}) : squared(2 * kNominalWidth);
    std::vector<WidthEquations> vertices;
    for (auto first = crossings.begin(); first != crossings.end();) {
      const auto end =
          std::find_if(first, crossings.end(), [&](const Crossing& c) { return c.vertex != first->vertex; });
      const auto equations = first->vertex < 0 ? std::nullopt : equations_of_vertex({first, end}, line, width2);
      if (equations) vertices.push_back(*equations);
      first = end;
    }
    widths = solve_for_widths(vertices);
  }
  return widths;
}

/// A square that comes out negative stands for a width that is too small to be resolved.
void set_width(float BeamSpot::*width, double square, double error_of_square, BeamFit& fit) {
  square = std::max(square, 0.);
  fit.spot.*width = static_cast<float>(std::sqrt(square));
  fit.errors.*width = static_cast<float>(std::sqrt(square + error_of_square) - std::sqrt(square));
}

/// From the vertices. A beam spot that is far off leaves none, and then the tracks' own z serve.
void fit_length(std::span<const std::shared_ptr<const BeamSample>> samples, std::span<const Crossing> crossings,
                BeamFit& fit) {
  std::vector<double> z;
  for (const auto& sample : samples) {
    for (const float from_beam_spot : sample->vertex_z) z.push_back(double{from_beam_spot} + sample->assumed.z);
  }
  fit.vertices = z.size();
  auto collisions = static_cast<double>(z.size());
  if (z.size() <= kTooFewVertices) {
    z.clear();
    for (const Crossing& crossing : crossings) z.push_back(crossing.z);
    collisions = static_cast<double>(samples.size());  // at least
  }
  double mean = 0;
  for (const double value : z) mean += value / static_cast<double>(z.size());
  double variance = 0;
  for (const double value : z) variance += squared(value - mean) / static_cast<double>(z.size() - 1);
  fit.spot.z = static_cast<float>(mean);
  fit.spot.sigma_z = static_cast<float>(std::sqrt(variance));
  fit.errors.z = static_cast<float>(std::sqrt(variance / collisions));
  fit.errors.sigma_z = static_cast<float>(std::sqrt(variance / collisions / 2));
}

/// A mean that is weighted by errors.
class WeightedMean {
 public:
  void add(double value, double error) {
    const double weight = 1 / squared(std::max(error, 1e-12));
    sum_ += weight * value;
    weight_ += weight;
  }
  bool empty() const { return weight_ == 0; }
  double value() const { return sum_ / weight_; }
  double error() const { return 1 / std::sqrt(weight_); }

 private:
  double sum_ = 0;
  double weight_ = 0;
};

}  // namespace

BeamSample::BeamSample(std::span<const Track> all_tracks, std::span<const Vertex> vertices, const BeamSpot& beam_spot)
    : assumed(beam_spot) {
  // Which tracks pass cannot be predicted, so each is written, and only then kept or not.
  tracks.resize(all_tracks.size() + 1);
  std::size_t kept = 0;
  for (const Track& track : all_tracks) {
    tracks[kept] = {track.phi, track.tip, track.variance(1), track.zip, track.vertex};
    const bool is_sound = (track.quality == Quality::kGood) & (track.chi2 < kMaxChi2) & (track.variance(1) > 0);
    const bool is_precise = (track.hit_count >= kFewestHits) & (std::abs(track.q_over_pt) < 1 / kMinPt) &
                            (std::abs(track.cot_theta) < kMaxCotTheta);
    kept += is_sound & is_precise;
  }
  tracks.resize(kept);
  tracks.shrink_to_fit();
  for (const Vertex& vertex : vertices) {
    if (vertex.ndof >= kFewestVertexNdof) vertex_z.push_back(vertex.z);
  }
}

std::optional<BeamFit> fit_beam_spot(std::span<const std::shared_ptr<const BeamSample>> samples) {
  const std::vector<Crossing> crossings = crossings_of(samples);
  const std::optional<BeamLine> line = fit_line(crossings);
  if (!line) return std::nullopt;
  BeamFit fit;
  fit.tracks = line->tracks;
  fit_length(samples, crossings, fit);
  const auto take = [&](float BeamSpot::*member, const Column<4>& gradient) {
    fit.spot.*member = static_cast<float>(dot_product(gradient, line->parameters));
    fit.errors.*member = static_cast<float>(std::sqrt(dot_product(gradient, times(line->covariance, gradient))));
  };
  take(&BeamSpot::x, {1, 0, fit.spot.z, 0});
  take(&BeamSpot::y, {0, 1, 0, fit.spot.z});
  take(&BeamSpot::dx_dz, {0, 0, 1, 0});
  take(&BeamSpot::dy_dz, {0, 0, 0, 1});
  if (const std::optional<SquaredWidths> widths = fit_widths(crossings, line->parameters)) {
    set_width(&BeamSpot::sigma_x, widths->values[0], widths->errors[0], fit);
    set_width(&BeamSpot::sigma_y, widths->values[1], widths->errors[1], fit);
  }
  if (!is_usable(fit.spot)) return std::nullopt;
  return fit;
}

BeamFit combine(std::span<const BeamFit> fits) {
  BeamFit all;
  for (const BeamFit& fit : fits) {
    all.tracks += fit.tracks;
    all.vertices += fit.vertices;
  }
  for (float BeamSpot::*member :
       {&BeamSpot::x, &BeamSpot::y, &BeamSpot::z, &BeamSpot::sigma_z, &BeamSpot::dx_dz, &BeamSpot::dy_dz}) {
    WeightedMean mean;
    for (const BeamFit& fit : fits) mean.add(fit.spot.*member, fit.errors.*member);
    all.spot.*member = static_cast<float>(mean.value());
    all.errors.*member = static_cast<float>(mean.error());
  }
  // The widths are measured as squares, and only those have even errors.
  for (float BeamSpot::*width : {&BeamSpot::sigma_x, &BeamSpot::sigma_y}) {
    WeightedMean square;
    for (const BeamFit& fit : fits) {
      const double value = fit.spot.*width;
      if (fit.has_widths()) square.add(squared(value), squared(value + fit.errors.*width) - squared(value));
    }
    if (!square.empty()) set_width(width, square.value(), square.error(), all);
  }
  return all;
}

}  // namespace pixeltrack
