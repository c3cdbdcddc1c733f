// Reconstructs simulated events, and compares the results with the simulation's own truth.

#include <algorithm>
#include <cmath>

#include "data/simulator.h"
#include "engine/formats/conditions_files.h"
#include "tests/data/study.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

using namespace sim;

SimulationSettings muons(Material material) {
  return {.pileup = 0,
          .hard_collision = false,
          .gun = {.muons = 20, .min_eta = -2.2, .max_eta = 2.2},
          .material = material};
}

void expect_muons_are_found_as_they_are(const Conditions& conditions) {
  Study study(conditions, muons(Material::kDetector), 100);
  EXPECT_GT(study.found_particles, 0.9 * 2000);
  Sample pt, phi, eta, tip, zip;
  for (const Match& match : study.matches) {
    ASSERT_EQ(match.track.charge(), match.particle.charge);
    pt.add(std::abs(match.track.pt() / match.particle.pt - 1));
    eta.add(std::abs(match.track.eta() - match.particle.eta));
    phi.add(std::abs(residuals(match)[0]));
    tip.add(std::abs(residuals(match)[1]));
    zip.add(std::abs(residuals(match)[4]));
  }
  EXPECT_LT(pt.quantile(0.9), 0.15);
  EXPECT_LT(phi.quantile(0.9), 0.003);
  EXPECT_LT(eta.quantile(0.9), 0.002);
  EXPECT_LT(tip.quantile(0.9), 0.01);
  EXPECT_LT(zip.quantile(0.9), 0.015);
  // A drift in the wrong direction would move the barrel's hits by several sigma.
  for (auto& region : study.hit_pulls) {
    for (Sample& pulls : region) EXPECT_NEAR(pulls.median(), 0, 0.2);
  }
}

TEST(Simulator, MuonsAreFoundAsTheyAre) {
  expect_muons_are_found_as_they_are(nominal());
}

TEST(Simulator, MuonsAreFoundAsTheyAreInTheRealDetector) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  expect_muons_are_found_as_they_are(read_conditions(reference_data() / "cms"));
}

Study muons_in_the_fits_material(FitMethod method) {
  SimulationSettings settings = muons(Material::kFitModel);
  settings.gun = {.muons = 20, .min_pt = 1, .max_pt = 10, .min_eta = -2.5, .max_eta = 2.5};
  settings.reconstruction.fit.method = method;
  return {nominal(), settings, 250};
}

void expect_standard_pulls(const std::vector<Match>& matches) {
  ASSERT_GT(matches.size(), 0.9 * 5000);
  for (int parameter = 0; parameter < 5; ++parameter) {
    SCOPED_TRACE(parameter);
    Sample pulls;
    for (const Match& match : matches) pulls.add(pull(match, parameter));
    EXPECT_NEAR(pulls.mean(), 0, 0.1);
    EXPECT_NEAR(pulls.median(), 0, 0.1);
    EXPECT_NEAR(pulls.standard_deviation(), 1, 0.2);
    EXPECT_NEAR(pulls.width(), 1, 0.2);
  }
}

TEST(Pulls, OfHitsAndOfTheBrokenLineFitAreStandard) {
  Study study = muons_in_the_fits_material(FitMethod::kBrokenLine);
  for (auto& region : study.hit_pulls) {
    for (Sample& pulls : region) EXPECT_NEAR(pulls.width(), 1, 0.2);
  }
  expect_standard_pulls(study.matches);
}

TEST(Pulls, OfTheRiemannFitAreStandard) {
  expect_standard_pulls(muons_in_the_fits_material(FitMethod::kRiemann).matches);
}

// One test, because these events take a while under the sanitizers.
TEST(Simulator, EventsAtPileup50AreLikeThePublishedOnesAndAgreeWithTheirTruth) {
  const Study study(nominal(), {.pileup = 50}, 8);
  EXPECT_NEAR(study.mean(&Counts::words), 59'800, 0.3 * 59'800);
  EXPECT_NEAR(study.mean(&Counts::hits), 15'100, 0.3 * 15'100);
  EXPECT_NEAR(study.mean(&Counts::ntuplets), 5'300, 0.3 * 5'300);
  EXPECT_EQ(study.mean(&Counts::errors), 0);
  EXPECT_LT(study.hits_without_crossing, 0.001 * 8 * study.mean(&Counts::hits));
  for (const Process process : {Process::kDecay, Process::kConversion, Process::kNuclear}) {
    EXPECT_GT(std::ranges::count(study.particles, process, &TrueParticle::process), 8 * 50);
  }

  // Particles that start away from the beam prove the signs of the true tip and zip. They are slow and start far
  // out, so only the fit's own errors give a scale.
  Sample tip, zip;
  for (const Match& match : study.matches) {
    if (std::abs(match.particle.tip) < 0.05) continue;
    tip.add(std::abs(pull(match, 1)));
    zip.add(std::abs(pull(match, 4)));
  }
  ASSERT_GT(tip.size(), 20);
  EXPECT_LT(tip.median(), 2);
  EXPECT_LT(zip.median(), 2);
}

bool same_bytes(const RawEvent& a, const RawEvent& b) {
  return std::ranges::equal(a.bytes(), b.bytes());
}

TEST(Simulator, AnEventDependsOnSeedAndNumberAlone) {
  const Simulator simulator(nominal(), {.seed = 7, .pileup = 2});
  const SimulatedEvent earlier = simulator.simulate(4);
  const SimulatedEvent event = simulator.simulate(5);
  const SimulatedEvent alone = Simulator(nominal(), {.seed = 7, .pileup = 2}).simulate(5);
  EXPECT_TRUE(same_bytes(event.raw, alone.raw));
  EXPECT_TRUE(event.truth == alone.truth);
  EXPECT_FALSE(event.truth == earlier.truth);
  EXPECT_FALSE(same_bytes(event.raw, Simulator(nominal(), {.seed = 8, .pileup = 2}).simulate(5).raw));
}

TEST(Simulator, PileupIsAddedAroundTheSameHardCollision) {
  const auto hard_primaries = [](double pileup) {
    std::vector<float> pts;
    for (const TrueParticle& particle : Simulator(nominal(), {.pileup = pileup}).simulate(1).truth.particles) {
      if (particle.collision == 0 && particle.process == Process::kPrimary) pts.push_back(particle.pt);
    }
    return pts;
  };
  const std::vector<float> alone = hard_primaries(0);
  EXPECT_GT(alone.size(), 50);
  EXPECT_EQ(hard_primaries(5), alone);
}

TEST(Simulator, NoCollisionsGiveEmptyFragments) {
  const SimulatedEvent event = Simulator(nominal(), {.pileup = 0, .hard_collision = false}).simulate(1);
  EXPECT_EQ(event.raw.fragments().size(), 108);
  EXPECT_TRUE(identical(Engine()(event.raw), empty_result()));
  EXPECT_TRUE(event.truth == Truth{});
}

TEST(Simulator, MaskedChipsAndColumnsStaySilent) {
  Conditions broken = nominal();
  for (CablingSlot& slot : broken.readout->cabling) {
    if (slot.state == ChipState::kActive && layer_of_module(slot.module) == 0) slot.state = ChipState::kMasked;
    if (layer_of_module(slot.module) == 1) slot = {};
  }
  for (int index = kFirstModule[2] * kGainsPerModule; index < kBarrelModules * kGainsPerModule; ++index) {
    broken.readout->gains[index].pedestal =
        index % 2 == 0 ? broken.readout->gain_scale.dead_code : broken.readout->gain_scale.noisy_code;
  }
  const SimulatedEvent event = Simulator(broken, {.pileup = 2}).simulate(1);
  // A whole detector would show any word that was sent.
  const Result result = Engine(nominal())(event.raw);
  ASSERT_FALSE(result.pixels.empty());
  ASSERT_FALSE(event.truth.crossings.empty());
  EXPECT_GE(result.pixels.front().module, kBarrelModules);
  EXPECT_GE(std::ranges::min(event.truth.crossings, {}, &TrueCrossing::module).module, kBarrelModules);
}

TEST(Simulator, RefusesSettingsOutOfRange) {
  const auto making = [](const SimulationSettings& settings) {
    return [settings] { return Simulator(nominal(), settings); };
  };
  EXPECT_THAT(making({.pileup = -1}), fails_with("pile-up is -1"));
  EXPECT_THAT(making({.pileup = NAN}), fails_with("pile-up is nan"));
  EXPECT_THAT(making({.gun = {.muons = -1}}), fails_with("number of muons"));
  EXPECT_THAT(making({.gun = {.min_pt = 0}}), fails_with("lowest pT"));
  EXPECT_THAT(making({.gun = {.min_eta = 1, .max_eta = 0}}), fails_with("highest eta"));
}

}  // namespace
}  // namespace pixeltrack::test
