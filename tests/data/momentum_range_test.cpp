// Both fits on simulated muons, from the softest that reach the outer layers to straight ones. Each charge and each
// part of the detector is judged by itself, and by its tails too: a fault of one in fifty tracks changes no width.
#include <fmt/core.h>

#include <string>
#include <tuple>

#include "tests/data/study.h"

namespace pixeltrack::test {
namespace {

constexpr int kMuonsPerEvent = 20;
constexpr int kMuonEvents = 60;
constexpr double kStraight = INFINITY;

/// The default cuts end at 0.5 GeV.
void open_cuts_to_soft_tracks(ReconstructionSettings& settings) {
  settings.doublets.min_radius = 20;
  for (LayerPair& pair : settings.pairs) pair.max_delta_iphi = 2000;
  settings.links = {.min_pt = 0.2F, .max_curvature = 0.05F};
  settings.selection.triplets.min_pt = settings.selection.longer.min_pt = 0;
}

/// Straight muons fly without a field, and are reconstructed as if there were one.
Study study_muons(double pt, const ReconstructionSettings& reconstruction) {
  constexpr float kFaintField = 2e-6F;  // the simulator needs some; this bends a track by under 0.1 um
  const double momentum = pt == kStraight ? 100 : pt;
  sim::SimulationSettings simulation = {.pileup = 0,
                                        .hard_collision = false,
                                        .gun = {kMuonsPerEvent, momentum, momentum, -2.4, 2.4},
                                        .material = sim::Material::kFitModel};
  if (pt == kStraight) simulation.reconstruction.field = kFaintField;
  Study study(nominal(), simulation, kMuonEvents, reconstruction);
  for (Match& match : study.matches) match.particle.pt *= reconstruction.field / simulation.reconstruction.field;
  return study;
}

std::vector<std::string> groups_of(const sim::TrueParticle& particle) {
  const char* const region = std::abs(particle.eta) < 1.2 ? "barrel" : particle.eta > 0 ? "forward" : "backward";
  std::vector<std::string> groups = {fmt::format("{}, charge {}", region, particle.charge)};
  if (std::abs(particle.phi) > 2.7) groups.emplace_back("around the seam in phi");
  return groups;
}

class MuonsOfOneMomentum : public testing::TestWithParam<std::tuple<FitMethod, double>> {};

TEST_P(MuonsOfOneMomentum, AreFoundWithStandardPullsAndNoTails) {
  const auto [method, pt] = GetParam();
  ReconstructionSettings settings;
  settings.fit.method = method;
  if (pt < 0.9) open_cuts_to_soft_tracks(settings);
  const Study study = study_muons(pt, settings);

  std::map<std::string, int> made;
  std::map<std::string, std::array<Sample, 5>> pulls;
  for (const sim::TrueParticle& particle : study.particles) {
    for (const std::string& group : groups_of(particle)) ++made[group];
  }
  int far_off = 0;
  for (const Match& match : study.matches) {
    EXPECT_NEAR(match.track.eta(), match.particle.eta, 0.05);
    double worst = 0;
    for (int parameter = 0; parameter < 5; ++parameter) {
      worst = std::max(worst, std::abs(pull(match, parameter)));
      for (const std::string& group : groups_of(match.particle)) pulls[group][parameter].add(pull(match, parameter));
    }
    far_off += worst > 5 ? 1 : 0;
  }
  // Delta rays and the modules' edges move a few hits by many times their error.
  EXPECT_LE(far_off, 0.005 * kMuonsPerEvent * kMuonEvents);

  ASSERT_EQ(made.size(), 7);
  for (const auto& [group, particles] : made) {
    SCOPED_TRACE(group);
    EXPECT_GT(pulls[group][0].size(), 0.9 * particles);
    // The smallest groups have 150 muons, which gives errors of about 0.1 on both figures.
    for (int parameter = 0; parameter < 5; ++parameter) {
      EXPECT_NEAR(pulls[group][parameter].median(), 0, 0.35) << "parameter " << parameter;
      EXPECT_NEAR(pulls[group][parameter].width(), 1, 0.35) << "parameter " << parameter;
    }
  }
}

std::string name_of_muons(const testing::TestParamInfo<MuonsOfOneMomentum::ParamType>& info) {
  const auto [method, pt] = info.param;
  return (method == FitMethod::kRiemann ? "Riemann" : "BrokenLine") +
         (pt == kStraight ? "Straight" : fmt::format("{:.0f}MeV", 1000 * pt));
}

INSTANTIATE_TEST_SUITE_P(Fits, MuonsOfOneMomentum,
                         testing::Combine(testing::Values(FitMethod::kBrokenLine, FitMethod::kRiemann),
                                          testing::Values(0.3, 1, 10, 45, 100, 1000, kStraight)),
                         name_of_muons);

TEST(LinkCurvature, CutsBothChargesAtTheSameMomentum) {
  ReconstructionSettings settings;
  settings.links.max_curvature = settings.field / 1.5F;
  for (const auto& [pt, share_found] : {std::pair{1., 0.}, {2.5, 1.}}) {
    const Study study = study_muons(pt, settings);
    for (const int charge : {-1, 1}) {
      const auto made = std::ranges::count(study.particles, charge, &sim::TrueParticle::charge);
      const auto found = std::ranges::count(study.matches, charge, [](const Match& m) { return m.particle.charge; });
      EXPECT_NEAR(static_cast<double>(found) / static_cast<double>(made), share_found, 0.05) << pt << ", " << charge;
    }
  }
}

}  // namespace
}  // namespace pixeltrack::test
