// The simulator's further kinds of event, and the products and helpers for trigger paths against its truth.
#include <algorithm>
#include <cmath>
#include <set>

#include "pixeltrack/helix.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

sim::SimulatedEvent with_truth(const sim::SimulationSettings& settings, std::uint64_t event = 1) {
  return sim::Simulator(nominal(), settings).simulate(event);
}

Engine engine_with(const std::string& preset) {
  Settings settings = cpu_settings();
  settings.reconstruction = shipped_preset(preset);
  return Engine(nominal(), settings);
}

TEST(Simulator, DeadModulesAreTheSameInEveryEventAndSendNothing) {
  std::set<int> lit;
  for (const std::uint64_t event : {1, 2}) {
    for (const Hit& hit : Engine()(with_truth({.pileup = 40, .dead_modules = 0.3}, event).raw).hits)
      lit.insert(hit.module);
  }
  EXPECT_NEAR(lit.size(), 0.7 * kModules, 0.04 * kModules);
}

TEST(Simulator, BJetsHaveTracksThatMissTheirCollision) {
  const auto displaced = [](double b_jets) {
    return std::ranges::count_if(with_truth({.pileup = 0, .b_jets = b_jets}).truth.particles,
                                 [](const sim::TrueParticle& particle) {
                                   return particle.process == sim::Process::kDecay && particle.pt > 2 &&
                                          std::abs(particle.tip) > 0.005 && std::abs(particle.tip) < 0.2;
                                 });
  };
  EXPECT_GT(displaced(1), displaced(0) + 5);
}

TEST(HeavyIons, TheOneCollisionIsTheFirstVertex) {
  const sim::SimulatedEvent event = with_truth({.pileup = 0, .heavy_ion_density = 1000});
  ASSERT_EQ(event.truth.collisions.size(), 1);
  const Result result = engine_with("heavy-ion")(event.raw, {.long_tracks = true});
  EXPECT_GT(result.vertices.at(0).ndof, 800);
  EXPECT_NEAR(result.vertices[0].z, event.truth.collisions[0].z, 0.002);
}

TEST(VertexPositions, ShowABeamThatIsOff) {
  const sim::SimulatedEvent event = with_truth({.pileup = 0, .beam_offset = {0.01, -0.02}});
  const VertexPosition found = Engine()(event.raw, {.vertex_positions = true}).vertex_positions.at(0);
  EXPECT_NEAR(found.x, 0.01, 0.005);
  EXPECT_NEAR(found.y, -0.02, 0.005);
}

TEST(VertexPositions, HaveHonestErrorsEvenAmongBDecays) {
  const Engine reconstruct = engine_with("clean");
  std::vector<double> pulls;
  for (std::uint64_t number = 1; number <= 60; ++number) {
    const sim::SimulatedEvent event = with_truth({.pileup = 0, .b_jets = 0.3}, number);
    const VertexPosition found = reconstruct(event.raw, {.vertex_positions = true}).vertex_positions.at(0);
    const sim::TrueCollision& truth = event.truth.collisions[0];
    pulls.push_back(std::abs(found.x - truth.x) / std::sqrt(found.covariance[0]));
    pulls.push_back(std::abs(found.y - truth.y) / std::sqrt(found.covariance[3]));
    pulls.push_back(std::abs(found.z - truth.z) / std::sqrt(found.covariance[5]));
  }
  std::ranges::sort(pulls);
  EXPECT_NEAR(pulls[pulls.size() * 68 / 100], 1.05, 0.25);
}

/// A positive track of 1 GeV that leaves (1, 2, 3) along x, and so turns clockwise about (1, -98).
struct Helix : testing::Test {
  Helix() {
    result.beam_spot = {1, 2, 2.5};
    result.field = 0.01F;
    track.covariance[Track::covariance_index(1, 1)] = 1e-4F;
    track.covariance[Track::covariance_index(4, 4)] = 4e-4F;
  }

  Result result;
  Track track = {.q_over_pt = 1, .cot_theta = 2, .zip = 0.5, .fitted = true};
};

TEST_F(Helix, GivesThePointAndTheMomentumInTheDetectorsFrame) {
  const double turn = 0.3;
  const std::array<double, 3> point = {1 + 100 * std::sin(turn), -98 + 100 * std::cos(turn), 3 + 2 * 100 * turn};
  for (const auto& state :
       {state_at_z(track, result, point[2]), state_at_radius(track, result, std::hypot(point[0], point[1]))}) {
    ASSERT_TRUE(state);
    EXPECT_THAT(state.value().position, testing::Pointwise(testing::DoubleNear(1e-5), point));
    EXPECT_THAT(state.value().momentum,
                testing::Pointwise(testing::DoubleNear(1e-6), {std::cos(turn), -std::sin(turn), 2.}));
  }
  // At a fixed z, an error in zip moves the point along the track by itself over cot theta.
  const auto covariance = state_at_z(track, result, 3.001).value().covariance;
  EXPECT_NEAR(covariance[0][0], 1e-4, 1e-8);
  EXPECT_NEAR(covariance[1][1], 1e-4, 1e-8);
  EXPECT_NEAR(covariance[2][2], 0, 1e-12);
}

TEST_F(Helix, GivesNothingWhereTheTrackNeverGets) {
  EXPECT_FALSE(state_at_radius(track, result, 250));
  EXPECT_FALSE(state_at_radius(track, result, 1));
  EXPECT_FALSE(state_at_z(track, result, -10));
  result.field = 0;
  EXPECT_FALSE(state_at_z(track, result, 10));
}

TEST_F(Helix, AnImpactParameterIsPositiveIfTheTrackCrossesTheJetAheadOfTheVertex) {
  // The track passes 0.05 cm above the vertex, so it crosses a jet that rises to the right ahead of the vertex.
  const VertexPosition vertex = {.x = 0.01F, .y = -0.05F, .covariance = {1, 0, 0, 3e-4F, 0, 1}};
  EXPECT_NEAR(impact_parameter(track, vertex, 0.2).value, 0.05, 1e-7);
  EXPECT_NEAR(impact_parameter(track, vertex, -0.2).value, -0.05, 1e-7);
  EXPECT_NEAR(impact_parameter(track, vertex, 0.2).error, 0.02, 1e-7);
}

}  // namespace
}  // namespace pixeltrack::test
