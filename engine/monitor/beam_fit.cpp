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
constexpr std::size_t kTooFewCollisions = 20;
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

  Column<4> gradient() const { return {sin_phi, -cos_phi, z * sin_phi, -z * cos_phi}; }
  double residual(const Column<4>& line) const { return d0 - dot_product(gradient(), line); }
};

/// In the order of the samples and their tracks.
std::vector<Crossing> crossings_of(std::span<const std::shared_ptr<const BeamSample>> samples) {
  std::vector<Crossing> crossings;
  for (const auto& sample : samples) {
    const BeamSpot& origin = sample->assumed;
    for (const BeamSample::KeptTrack& track : sample->tracks) {
      const double sin_phi = std::sin(track.phi);
      const double cos_phi = std::cos(track.phi);
      crossings.push_back({sin_phi, cos_phi, double{track.zip} + origin.z,
                           track.tip + origin.x * sin_phi - origin.y * cos_phi, track.tip_variance});
    }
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
/// A stale beam spot brings more fakes than that, so unlike CMS's this fit never stops at a reach that is still wide.
std::optional<BeamLine> fit_line(std::span<const Crossing> crossings) {
  constexpr int kMostRounds = 60;
  constexpr double kWideReach = 4 * kNominalWidth;
  std::optional<BeamLine> line = fit_line_near(crossings, {}, INFINITY);
  double reach = 4;
  for (int round = 0; line && round < kMostRounds; ++round) {
    const std::optional<BeamLine> next = fit_line_near(crossings, line->parameters, reach);
    if (!next || (reach < kWideReach && 10 * next->tracks <= 9 * crossings.size())) break;
    // While fakes still hold the line back, a smaller reach would cut off the true tracks that pull it on.
    const auto has_settled = [&](int i) {
      return squared(next->parameters[i] - line->parameters[i]) < next->covariance[i][i];
    };
    if (has_settled(0) && has_settled(1)) reach /= 1.5;
    line = next;
  }
  return line;
}

/// If the assumed beam spot is over a centimetre off, few true tracks are found. The fakes that remain scatter widely
/// about it, and would give a line that is precise and wrong.
bool most_tracks_come_from(const Column<4>& line, std::span<const Crossing> crossings) {
  const auto is_near = [&](const Crossing& crossing) {
    return squared(crossing.residual(line)) < squared(3) * (crossing.variance + squared(kNominalWidth));
  };
  return 3 * std::ranges::count_if(crossings, is_near) > 2 * std::ssize(crossings);
}

/// One event's part of the normal equations for (sigma_x^2, sigma_y^2).
struct WidthEquations {
  Square<2> normal;
  Column<2> sums;
};

/// A track as it passes the fitted beam line.
struct Miss {
  double z;
  double sin_phi;
  double cos_phi;
  double residual;
  double variance;
};

/// Sorted by z. A track's zip was taken where it passes the assumed beam spot, so it is moved along to the fitted one.
std::vector<Miss> misses_of(std::span<const Crossing> tracks, const BeamSample& sample, const Column<4>& line) {
  std::vector<Miss> misses;
  for (std::size_t i = 0; i < tracks.size(); ++i) {
    const Crossing& track = tracks[i];
    const double along = (line[0] + line[2] * track.z - sample.assumed.x) * track.cos_phi +
                         (line[1] + line[3] * track.z - sample.assumed.y) * track.sin_phi;
    misses.push_back({track.z + along * sample.tracks[i].cot_theta, track.sin_phi, track.cos_phi, track.residual(line),
                      track.variance});
  }
  std::ranges::sort(misses, {}, &Miss::z);
  return misses;
}

/// Calls `visit(i, sum)` with the sum of the terms of the tracks whose z lies from `low` to under `high` above that of
/// track i. Running sums make this linear in the tracks.
template <std::size_t N, class Visit>
void sum_over_neighbours(std::span<const Miss> misses, std::span<const Column<N>> terms, double low, double high,
                         Visit visit) {
  Column<N> sum = {};
  std::size_t first = 0;
  std::size_t end = 0;
  for (std::size_t i = 0; i < misses.size(); ++i) {
    for (; end < misses.size() && misses[end].z - misses[i].z < high; ++end) {
      for (std::size_t k = 0; k < N; ++k) sum[k] += terms[end][k];
    }
    for (; first < end && misses[first].z - misses[i].z < low; ++first) {
      for (std::size_t k = 0; k < N; ++k) sum[k] -= terms[first][k];
    }
    visit(i, sum);
  }
}

/// Two tracks of one collision have residuals with <r1 r2> = sigma_x^2 sin1 sin2 + sigma_y^2 cos1 cos2. This takes all
/// pairs that are close in z. Some of those are from different collisions, and would dilute the widths, so as many are
/// subtracted as a band further off in z has. `width2` is the present guess at the squared width.
WidthEquations equations_of_event(std::span<const Miss> misses, double width2) {
  // The tracks of a collision differ in z by their errors of about 100 um, and by its distance from the beam line.
  const double close = 0.02 + 8 * std::sqrt(width2);
  const double band_start = 0.2 + 2 * close;
  const double band_end = band_start + 1;
  constexpr double kMaxPull = 5;  // keeps most tracks from decays out, and nearly all others in
  std::vector<Column<1>> weights;
  for (const Miss& miss : misses)
    weights.push_back({squared(miss.residual) < squared(kMaxPull) * (miss.variance + width2) ? 1 / miss.variance : 0});

  std::vector<Column<5>> terms;
  sum_over_neighbours<1>(misses, weights, -band_end, band_end, [&](std::size_t i, const Column<1>& nearby) {
    // A collision is only one draw from the beam, so its weight must level off once its tracks resolve that width.
    // The sum takes in the band too, or else chance pairs would weigh less when they are close than in the band.
    const double w = weights[i][0] / (1 + width2 * nearby[0] / 2);
    const double s = misses[i].sin_phi;
    const double c = misses[i].cos_phi;
    terms.push_back({w * s * s, w * s * c, w * c * c, w * misses[i].residual * s, w * misses[i].residual * c});
  });

  Column<5> pairs = {};
  sum_over_neighbours<5>(misses, terms, -close, close, [&](std::size_t i, const Column<5>& nearby) {
    for (int k = 0; k < 5; ++k) pairs[k] += terms[i][k] * (nearby[k] - terms[i][k]);
  });
  sum_over_neighbours<5>(misses, terms, band_start, band_end, [&](std::size_t i, const Column<5>& in_band) {
    for (int k = 0; k < 3; ++k) pairs[k] -= terms[i][k] * in_band[k] * 2 * close / (band_end - band_start);
  });
  return {{{{pairs[0], pairs[1]}, {pairs[1], pairs[2]}}}, {pairs[3], pairs[4]}};
}

struct SquaredWidths {
  Column<2> values;
  Column<2> errors;
};

std::optional<SquaredWidths> solve_for_widths(std::span<const WidthEquations> events) {
  WidthEquations total = {};
  for (const WidthEquations& event : events) {
    for (int i = 0; i < 2; ++i) {
      total.sums[i] += event.sums[i];
      for (int j = 0; j < 2; ++j) total.normal[i][j] += event.normal[i][j];
    }
  }
  const std::optional<Square<2>> inverse = inverted(total.normal);
  if (!inverse) return std::nullopt;
  SquaredWidths widths = {times(*inverse, total.sums), {}};
  // Pairs that share a track are not independent, so the errors come from how the events scatter.
  for (const WidthEquations& event : events) {
    const Column<2> expected = times(event.normal, widths.values);
    const Column<2> pull = times(*inverse, {event.sums[0] - expected[0], event.sums[1] - expected[1]});
    for (int i = 0; i < 2; ++i) widths.errors[i] = std::hypot(widths.errors[i], pull[i]);
  }
  return widths;
}

std::optional<SquaredWidths> fit_widths(std::span<const std::shared_ptr<const BeamSample>> samples,
                                        std::span<const Crossing> crossings, const Column<4>& line) {
  std::vector<std::vector<Miss>> events;
  for (const auto& sample : samples) {
    if (sample->tracks.size() > 1) events.push_back(misses_of(crossings.first(sample->tracks.size()), *sample, line));
    crossings = crossings.subspan(sample->tracks.size());
  }
  if (events.size() <= kTooFewCollisions) return std::nullopt;
  constexpr int kRounds = 3;
  std::optional<SquaredWidths> widths;
  for (int round = 0; round < kRounds && (widths || round == 0); ++round) {
    const double width2 = widths ? std::max({widths->values[0], widths->values[1], 0.}) : squared(kNominalWidth);
    std::vector<WidthEquations> equations;
    equations.reserve(events.size());
    for (const std::vector<Miss>& event : events) equations.push_back(equations_of_event(event, width2));
    widths = solve_for_widths(equations);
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
  if (z.size() <= kTooFewCollisions) {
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

class WeightedMean {
 public:
  void add(double value, double error, double weight) {
    sum_ += weight * value;
    squared_errors_ += squared(weight * error);
    weight_ += weight;
  }
  bool empty() const { return weight_ == 0; }
  double value() const { return sum_ / weight_; }
  double error() const { return std::sqrt(squared_errors_) / weight_; }

 private:
  double sum_ = 0;
  double squared_errors_ = 0;
  double weight_ = 0;
};

}  // namespace

BeamSample::BeamSample(std::span<const Track> all_tracks, std::span<const Vertex> vertices, const BeamSpot& beam_spot)
    : assumed(beam_spot) {
  // Which tracks pass cannot be predicted, so each is written, and only then kept or not.
  tracks.resize(all_tracks.size() + 1);
  std::size_t kept = 0;
  for (const Track& track : all_tracks) {
    tracks[kept] = {track.phi, track.tip, track.variance(1), track.zip, track.cot_theta};
    const bool is_sound = (track.quality == Quality::kGood) & (track.chi2 < kMaxChi2) & (track.variance(1) > 0);
    const float per_pt = std::abs(track.q_over_pt);
    const float steepness = std::abs(track.cot_theta);
    const bool is_precise = (track.hit_count >= kFewestHits) & (per_pt < 1 / kMinPt) & (steepness < kMaxCotTheta);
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
  if (!line || !most_tracks_come_from(line->parameters, crossings)) return std::nullopt;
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
  if (const std::optional<SquaredWidths> widths = fit_widths(samples, crossings, line->parameters)) {
    set_width(&BeamSpot::sigma_x, widths->values[0], widths->errors[0], fit);
    set_width(&BeamSpot::sigma_y, widths->values[1], widths->errors[1], fit);
  }
  if (!is_usable(fit.spot)) return std::nullopt;
  return fit;
}

BeamFit combine(std::span<const BeamFit> fits) {
  // An error that comes from scatter is small where the value is, so weights from the errors would bias the widths.
  const auto weight_of = [](const BeamFit& fit) { return std::max(static_cast<double>(fit.tracks), 1.); };
  BeamFit all;
  for (const BeamFit& fit : fits) {
    all.tracks += fit.tracks;
    all.vertices += fit.vertices;
  }
  for (float BeamSpot::*member :
       {&BeamSpot::x, &BeamSpot::y, &BeamSpot::z, &BeamSpot::sigma_z, &BeamSpot::dx_dz, &BeamSpot::dy_dz}) {
    WeightedMean mean;
    for (const BeamFit& fit : fits) mean.add(fit.spot.*member, fit.errors.*member, weight_of(fit));
    all.spot.*member = static_cast<float>(mean.value());
    all.errors.*member = static_cast<float>(mean.error());
  }
  // The widths are measured as squares, and only those have even errors.
  for (float BeamSpot::*width : {&BeamSpot::sigma_x, &BeamSpot::sigma_y}) {
    WeightedMean square;
    for (const BeamFit& fit : fits) {
      const double value = fit.spot.*width;
      if (fit.has_widths())
        square.add(squared(value), squared(value + fit.errors.*width) - squared(value), weight_of(fit));
    }
    if (!square.empty()) set_width(width, square.value(), square.error(), all);
  }
  return all;
}

}  // namespace pixeltrack
