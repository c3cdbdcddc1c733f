// Single formulas at their limits, with values worked out by hand.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "engine/physics/fit_methods.h"
#include "engine/physics/link_cuts.h"
#include "engine/physics/selection.h"
#include "engine/physics/workload.h"
#include "engine/runtime/tracking_tables.h"
#include "tests/reference/reference.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

const ReconstructionSettings kDefaults;

const CutTables& default_cuts() {
  static CutTables tables;
  if (tables.layer_count == 0) make_cut_tables(nominal().detector, kDefaults, tables);
  return tables;
}

TEST(Functions, AgreeWithTheLibrarysToAFewUnitsInTheLastPlace) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> exponent(-20, 20);
  for (int i = 0; i < 100000; ++i) {
    const float x = std::exp2(exponent(random)) * (i % 2 == 0 ? 1.F : -1.F);
    const float y = std::exp2(exponent(random)) * (i % 4 < 2 ? 1.F : -1.F);
    const double angle = std::atan2(double{y}, double{x});
    ASSERT_NEAR(arc_tangent(y, x), angle, 3e-7 * std::abs(angle));
    const double log = std::log(std::abs(double{x}));
    ASSERT_NEAR(logarithm(std::abs(x)), log, 3e-7 * std::abs(log));
  }
}

TEST(Azimuth, CoversTheAxesAndTheOrigin) {
  EXPECT_NEAR(integer_azimuth(1.F, 0.F), 0, 1);
  EXPECT_EQ(integer_azimuth(1.F, 1.F), 8192);
  EXPECT_NEAR(integer_azimuth(0.F, -1.F), -16384, 1);
  EXPECT_GE(std::abs(integer_azimuth(-1.F, 0.F)), 32767);
  EXPECT_EQ(integer_azimuth(0.F, 0.F), 8192);
}

SpacePoint<float> point(int layer, float r, float z, int iphi = 0, int size = 0) {
  return {{r, 0, z, r}, iphi, size, layer, kFirstModule[layer]};
}

bool pair_up(const SpacePoint<float>& inner, const SpacePoint<float>& outer) {
  for (const LayerPair& pair : kDefaults.pairs) {
    if (pair.inner == inner.layer && pair.outer == outer.layer) {
      return is_doublet(inner, outer, default_cuts().pairs[default_cuts().pair_index(pair.inner, pair.outer)],
                        kDefaults.doublets);
    }
  }
  throw Error("no such pair");
}

TEST(DoubletCuts, IncludeTheirLimits) {
  EXPECT_TRUE(pair_up(point(0, 3, 0, 32700), point(2, 11, 0, -32314)));  // 522 apart, across the seam
  EXPECT_FALSE(pair_up(point(0, 3, 0, 32700), point(2, 11, 0, -32313)));
  EXPECT_TRUE(pair_up(point(0, 3, 20), point(1, 6, 40)));
  EXPECT_FALSE(pair_up(point(0, 3, 20.5), point(1, 6, 41)));
  EXPECT_TRUE(pair_up(point(4, 10, 30), point(5, 15, 45)));
  EXPECT_FALSE(pair_up(point(4, 10, 30), point(5, 15.1, 45)));
  EXPECT_TRUE(pair_up(point(0, 3, 12), point(1, 7, 12)));
  EXPECT_FALSE(pair_up(point(0, 3, 12), point(1, 7, 11.9)));
  // 4 cm / sqrt(4 * 43.89^2 - 21) is 475.9 units.
  EXPECT_TRUE(pair_up(point(0, 3, 0), point(1, 7, 0, 475)));
  EXPECT_FALSE(pair_up(point(0, 3, 0), point(1, 7, 0, 477)));
}

TEST(DoubletCuts, CompareClusterSizes) {
  EXPECT_TRUE(pair_up(point(0, 3, 0, 0, 8), point(1, 7, 0, 0, 36)));
  EXPECT_FALSE(pair_up(point(0, 3, 0, 0, 8), point(1, 7, 0, 0, 37)));
  EXPECT_TRUE(pair_up(point(1, 7, 0, 0, 28), point(2, 11, 0, 0, 8)));
  EXPECT_FALSE(pair_up(point(1, 7, 0, 0, 29), point(2, 11, 0, 0, 8)));
  EXPECT_TRUE(pair_up(point(1, 7, 0, 0, 99), point(2, 11, 0, 0, -8)));
  // A slope of 3 makes 46 the expected size.
  for (const auto& [size, passes] : {std::pair{-5, true}, {35, false}, {36, true}, {66, true}, {67, false}}) {
    EXPECT_EQ(pair_up(point(0, 3, 9, 0, size), point(4, 10, 30)), passes) << size;
  }
  EXPECT_TRUE(pair_up(point(1, 7, 21, 0, 28), point(4, 10, 30)));
  EXPECT_FALSE(pair_up(point(1, 7, 21, 0, 27), point(4, 10, 30)));
  EXPECT_EQ(size_for_shape_cuts(50, true, false), 0);
  EXPECT_EQ(size_for_shape_cuts(50, true, true), 50);
  for (const int module : {8, 16, 104}) EXPECT_EQ(nominal().detector.modules[module].has_unreliable_sizes, module == 8);
}

/// Three hits on a circle that starts along x, `miss` from the origin. The last is raised by `dz`.
bool links(int first_layer, double curvature, double miss, float dz = 0, const LinkSettings& settings = {}) {
  std::array<SpacePoint<float>, 3> hits = {};
  for (int i = 0; i < 3; ++i) {
    const double angle = curvature * (3 + 4 * i);
    const auto x = static_cast<float>(std::sin(angle) / curvature);
    const auto y = static_cast<float>(miss + (std::cos(angle) - 1) / curvature);
    hits[i] = {{x, y, i == 2 ? dz : 0, std::hypot(x, y)}, 0, 0, first_layer + i, 0};
  }
  const auto& layers = default_cuts().layers;
  return is_prompt_in_xy(hits[0].at, hits[1].at, hits[2].at, layers[first_layer].max_dca, settings) &&
         is_straight_in_rz(in_rz(hits[0]), in_rz(hits[1]), in_rz(hits[2]), layers[first_layer + 1].theta,
                           settings.min_pt);
}

TEST(LinkCuts, LimitCurvatureImpactAndKink) {
  EXPECT_TRUE(links(0, 0.032, 0));
  EXPECT_FALSE(links(0, 0.033, 0));
  EXPECT_TRUE(links(0, -0.032, 0));
  EXPECT_FALSE(links(0, -0.033, 0));
  EXPECT_TRUE(links(0, -0.05, 0, 0, {.two_sided_curvature = false}));
  EXPECT_FALSE(links(0, 0.033, 0, 0, {.two_sided_curvature = false}));
  EXPECT_TRUE(links(0, 1e-6, -0.149));
  EXPECT_FALSE(links(0, 1e-6, 0.151));
  EXPECT_TRUE(links(1, 0.01, 0.249));
  EXPECT_FALSE(links(1, 0.01, -0.251));
  // 0.9 * 4 dz <= theta * 64
  EXPECT_TRUE(links(0, 1e-6, 0, 0.035F));
  EXPECT_FALSE(links(0, 1e-6, 0, 0.036F));
  EXPECT_TRUE(links(4, 1e-6, 0, 0.053F));
  EXPECT_FALSE(links(4, 1e-6, 0, 0.054F));
}

TEST(Circle, PassesTheOriginWithinItsDistanceWhateverItsSize) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> any(-2, 2);
  for (int i = 0; i < 10000; ++i) {
    const float phi = 2 * any(random);
    const Circle<float> circle = {
        {any(random), any(random)}, {std::cos(phi), std::sin(phi)}, std::pow(any(random), 3.F)};
    const double radius = 1. / circle.curvature;
    const double from_centre =
        std::hypot(circle.start.x + radius * std::sin(double{phi}), circle.start.y - radius * std::cos(double{phi}));
    const auto distance = static_cast<float>(std::abs(from_centre - std::abs(radius)));
    ASSERT_TRUE(passes_origin_within(circle, distance + 1e-3F));
    ASSERT_FALSE(passes_origin_within(circle, std::max(0.F, distance - 1e-3F)));
  }
}

template <FitMethod Method, int N>
void expect_a_finite_fit_of_hits_in_line() {
  std::array<FitHit<float>, N> hits = {};
  for (int i = 0; i < N; ++i) hits[i] = {{3.F + 4 * i, 0.125F}, 2.F + 4 * i, 1e-6F, 4e-6F, {0, 1, 0}, {0, 0, 1}, 0};
  const TrackFit<float> fit = fit_track<Method, N>(hits, kDefaults);
  ASSERT_TRUE(is_finite(fit));
  EXPECT_NEAR(fit.xy.phi, 0, 1e-6);
  EXPECT_NEAR(fit.xy.tip, -0.125, 1e-6);
  EXPECT_NEAR(fit.xy.q_over_pt, 0, 1e-6);
  EXPECT_TRUE(std::isfinite(square(transverse_momentum(fit))));
  EXPECT_NEAR(fit.sz.cot_theta, 1, 1e-6);
  EXPECT_NEAR(fit.sz.zip, -1, 1e-5);
}

TEST(TrackFit, HitsExactlyInLineGiveAFiniteFit) {
  expect_a_finite_fit_of_hits_in_line<FitMethod::kBrokenLine, 3>();
  expect_a_finite_fit_of_hits_in_line<FitMethod::kRiemann, 3>();
  expect_a_finite_fit_of_hits_in_line<FitMethod::kRiemann, 5>();
}

/// A track from (0, 0, 1) through the barrel. Its hits are moved across it at random, by their stated error.
template <int N>
std::array<FitHit<float>, N> barrel_hits(double curvature, double phi, double cot_theta, float sigma,
                                         std::mt19937& random) {
  std::normal_distribution<double> error;
  std::array<FitHit<float>, N> hits = {};
  for (int i = 0; i < N; ++i) {
    const double arc = 3 + 3.3 * i;
    const double half_turn = curvature * arc / 2;
    const double chord = curvature == 0 ? arc : arc * std::sin(half_turn) / half_turn;
    const double cos = std::cos(phi - half_turn);
    const double sin = std::sin(phi - half_turn);
    const double aside = sigma * error(random);
    hits[i] = {{static_cast<float>(chord * cos - aside * sin), static_cast<float>(chord * sin + aside * cos)},
               static_cast<float>(1 + arc * cot_theta + sigma * error(random)),
               sigma * sigma,
               sigma * sigma,
               {static_cast<float>(-sin), static_cast<float>(cos), 0},
               {0, 0, 1},
               0};
  }
  return hits;
}

template <FitMethod Method, int N>
void expect_true_fits_along_the_axes() {
  std::mt19937 random(1);
  for (const double q_over_pt : {-3.3, -0.1, -0.001, 0., 0.001, 0.1, 3.3}) {
    for (int i = 0; i < 400; ++i) {
      // The seam is at two of these quarter turns.
      const double phi = (i % 5 - 2) * std::numbers::pi / 2;
      const double cot_theta = i % 7 * 2 - 6;
      const TrackFit<float> fit =
          fit_track<Method, N>(barrel_hits<N>(q_over_pt * kDefaults.field, phi, cot_theta, 1e-3F, random), kDefaults);
      const auto pull = [](double residual, float variance) { return std::abs(residual) / std::sqrt(variance); };
      ASSERT_TRUE(is_finite(fit) && std::abs(fit.xy.phi) <= kPi);
      const double worst = std::max(
          {pull(std::remainder(fit.xy.phi - phi, 2 * std::numbers::pi), fit.xy.covariance[0]),
           pull(fit.xy.tip, fit.xy.covariance[3]), pull(fit.xy.q_over_pt - q_over_pt, fit.xy.covariance[5]),
           pull(fit.sz.cot_theta - cot_theta, fit.sz.covariance[0]), pull(fit.sz.zip - 1, fit.sz.covariance[2])});
      ASSERT_LT(worst, 5.5) << N << " hits, q/pT " << q_over_pt << ", phi " << phi << ", cot theta " << cot_theta;
    }
  }
}

TEST(TrackFit, NoTrackIsFarOffAtTheSeamInPhiOrAlongAnotherAxis) {
  expect_true_fits_along_the_axes<FitMethod::kBrokenLine, 3>();
  expect_true_fits_along_the_axes<FitMethod::kBrokenLine, 5>();
  expect_true_fits_along_the_axes<FitMethod::kRiemann, 3>();
  expect_true_fits_along_the_axes<FitMethod::kRiemann, 5>();
}

TEST(Workload, CountsPartnersInReachOnEachSide) {
  std::vector<std::int32_t> bin_start(AzimuthBins::first_key(kLayers) + 1);
  for (const auto& [layer, sector, hits] : {std::array{0, 127, 2}, {1, 1, 3}, {2, 3, 5}, {3, 64, 7}})
    bin_start[AzimuthBins::key(layer, sector * kSectorWidth)] = hits;
  std::exclusive_scan(bin_start.begin(), bin_start.end(), bin_start.begin(), 0);
  std::int64_t triples = 0;
  std::int64_t candidates = 0;
  for (int i = 0; i < kLayers * kSectors; ++i) {
    const SearchSize size = measure_search(bin_start.data(), i / kSectors, i % kSectors, default_cuts());
    triples += size.hit_triples;
    candidates += size.candidates;
  }
  // Layers 0 and 3 have pairs on one side only, so their hits are not searched around.
  EXPECT_EQ(candidates, 3 * (2 + 5) + 5 * 3);
  EXPECT_EQ(triples, 2 * (3 + 1) + 3 * (2 + 1) * (5 + 1) + 5 * (3 + 1) + 7);
}

TEST(Reference, FindsTheKnownDoubletsOfTheFirstCmsEvent) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  const std::filesystem::path folder = reference_data() / "cms";
  const Result result = Engine(read_conditions(folder))(read_events(folder, 1).front());
  const reference::Ntuplets found = reference::find_ntuplets(result.hits, nominal().detector, kDefaults);
  EXPECT_EQ(found.doublets, 79172);
  EXPECT_EQ(found.killed, 881);
}

}  // namespace
}  // namespace pixeltrack::test
