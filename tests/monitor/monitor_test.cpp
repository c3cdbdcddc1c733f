// The monitor of the detector, and the fit of the beam spot.
#include "engine/monitor/monitor.h"

#include <numbers>
#include <random>
#include <thread>

#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

using Samples = std::vector<std::shared_ptr<const BeamSample>>;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr float kMicrometre = 1e-4F;
constexpr BeamSpot kTiltedBeam = {0.11F, -0.04F, 1.5F, 20 * kMicrometre, 35 * kMicrometre, 3.5F, 2e-4F, -1e-4F};

/// Vertices of eight tracks from `beam`, measured from the origin. The tracks' true errors are `error_scale` times
/// those that they state, and one track in twenty comes from a decay.
Result toy_result(const BeamSpot& beam, std::mt19937& random, float error_scale = 1, int vertices = 30) {
  const auto normal = [&](float sigma) { return sigma * std::normal_distribution<float>()(random); };
  const auto uniform = [&](float low, float high) { return std::uniform_real_distribution(low, high)(random); };
  Result result;
  for (int vertex = 0; vertex < vertices; ++vertex) {
    const float along = normal(beam.sigma_z);
    const float x = beam.x + beam.dx_dz * along + normal(beam.sigma_x);
    const float y = beam.y + beam.dy_dz * along + normal(beam.sigma_y);
    result.vertices.push_back({.z = beam.z + along, .ndof = 7});
    for (int i = 0; i < 8; ++i) {
      const float phi = uniform(-std::numbers::pi_v<float>, std::numbers::pi_v<float>);
      const float error = uniform(20, 70) * kMicrometre;
      const float tip = x * std::sin(phi) - y * std::cos(phi) + normal(random() % 20 == 0 ? 0.1F : error * error_scale);
      const float cot_theta = uniform(-3, 3);
      const float zip = beam.z + along - cot_theta * (x * std::cos(phi) + y * std::sin(phi)) + normal(error);
      Track& track = result.tracks.emplace_back(
          Track{.phi = phi, .tip = tip, .q_over_pt = 0.5F, .cot_theta = cot_theta, .zip = zip, .hit_count = 4});
      track.covariance[Track::covariance_index(1, 1)] = error * error;
    }
  }
  return result;
}

std::shared_ptr<const BeamSample> sample_of(const Result& result) {
  return std::make_shared<BeamSample>(result.tracks, result.vertices, result.beam_spot);
}

Samples toy_samples(const BeamSpot& beam, int events, unsigned seed, float error_scale = 1, int vertices = 30) {
  std::mt19937 random(seed);
  Samples samples(events);
  for (auto& sample : samples) sample = sample_of(toy_result(beam, random, error_scale, vertices));
  return samples;
}

BeamFit fit_of(const Samples& samples) {
  const std::optional<BeamFit> fit = fit_beam_spot(samples);
  if (!fit) throw std::runtime_error("there is no fit");
  return *fit;
}

/// Of a fit's distance from `truth`, in its errors. The beam line is compared at the fitted z.
std::array<float, 8> pulls_of(const BeamFit& fit, BeamSpot truth) {
  truth.x += truth.dx_dz * (fit.spot.z - truth.z);
  truth.y += truth.dy_dz * (fit.spot.z - truth.z);
  const auto pull = [&](float BeamSpot::*of) { return (fit.spot.*of - truth.*of) / fit.errors.*of; };
  return {pull(&BeamSpot::x),       pull(&BeamSpot::y),       pull(&BeamSpot::z),     pull(&BeamSpot::sigma_x),
          pull(&BeamSpot::sigma_y), pull(&BeamSpot::sigma_z), pull(&BeamSpot::dx_dz), pull(&BeamSpot::dy_dz)};
}

TEST(BeamFit, FindsPositionSlopesAndWidthsWithErrorsThatAreAboutRight) {
  constexpr int kFits = 40;
  std::array<float, 8> mean = {};
  std::array<float, 8> mean_square = {};
  for (int seed = 0; seed < kFits; ++seed) {
    const std::array pulls = pulls_of(fit_of(toy_samples(kTiltedBeam, 30, seed)), kTiltedBeam);
    for (int i = 0; i < 8; ++i) {
      mean[i] += pulls[i] / kFits;
      mean_square[i] += pulls[i] * pulls[i] / kFits;
    }
  }
  EXPECT_THAT(mean, testing::Each(testing::FloatNear(0, 0.6F)));
  EXPECT_THAT(mean_square, testing::Each(testing::AllOf(testing::Gt(0.4F), testing::Lt(2.5F))));
}

TEST(BeamFit, TheWidthsHangNeitherOnPileUpNorOnTheTracksStatedErrors) {
  const BeamFit crowded = fit_of(toy_samples(kTiltedBeam, 100, 1, 1, 200));
  EXPECT_NEAR(crowded.spot.sigma_y, kTiltedBeam.sigma_y, 0.1 * kTiltedBeam.sigma_y);
  BeamSpot wide = kTiltedBeam;
  wide.sigma_x = 150 * kMicrometre;
  for (const auto& [beam, error_scale] : {std::pair{kTiltedBeam, 0.7F}, {kTiltedBeam, 1.3F}, {wide, 1.F}}) {
    const BeamFit fit = fit_of(toy_samples(beam, 200, 1, error_scale));
    EXPECT_NEAR(fit.spot.sigma_x, beam.sigma_x, 0.1 * beam.sigma_x) << error_scale;
    EXPECT_NEAR(fit.spot.sigma_y, beam.sigma_y, 0.1 * beam.sigma_y) << error_scale;
  }
}

TEST(BeamFit, TakesOnlyGoodStiffTracksOfFourHits) {
  std::mt19937 random(1);
  Result result = toy_result(kTiltedBeam, random);
  result.tracks[0].hit_count = 3;
  result.tracks[1].quality = Quality::kDuplicate;
  result.tracks[2].q_over_pt = -1.1F;
  result.tracks[3].cot_theta = -5.5F;
  result.tracks[4].chi2 = 31;
  result.vertices[0].ndof = 5;
  EXPECT_EQ(sample_of(result)->tracks.size(), result.tracks.size() - 5);
  EXPECT_EQ(sample_of(result)->vertex_z.size(), result.vertices.size() - 1);
}

TEST(BeamFit, GivesNothingForTooFewTracksOneDirectionOrFakesAndNoWidthsForOneEvent) {
  std::mt19937 random(1);
  const Result whole = toy_result(kTiltedBeam, random);
  EXPECT_FALSE(fit_beam_spot({}));
  Result few = whole;
  few.tracks.resize(kTooFewBeamTracks);
  EXPECT_FALSE(fit_beam_spot(Samples{sample_of(few)}));
  Result parallel = whole;
  for (Track& track : parallel.tracks) track.phi = 1;
  EXPECT_FALSE(fit_beam_spot(Samples{sample_of(parallel)}));

  Result fakes = whole;
  for (Track& track : fakes.tracks) track.tip = std::normal_distribution(0.F, 0.1F)(random);
  EXPECT_FALSE(fit_beam_spot(Samples{sample_of(fakes)}));

  Result unjoined = whole;
  unjoined.vertices.clear();
  const BeamFit fit = fit_of({sample_of(unjoined)});
  EXPECT_FALSE(fit.has_widths());
  EXPECT_NEAR(fit.spot.x, kTiltedBeam.x, 30 * kMicrometre);
  EXPECT_NEAR(fit.spot.z, fit_of({sample_of(whole)}).spot.z, 0.05);
}

TEST(BeamFit, FitsOfPartsCombineToAboutThatOfTheWhole) {
  const Samples samples = toy_samples(kTiltedBeam, 100, 1);
  const BeamFit whole = fit_of(samples);
  const BeamFit combined = combine(
      std::array{fit_of({samples.begin(), samples.begin() + 30}), fit_of({samples.begin() + 30, samples.end()})});
  EXPECT_THAT(pulls_of(combined, whole.spot), testing::Each(testing::FloatNear(0, 0.5F)));
  for (float BeamSpot::*of : {&BeamSpot::x, &BeamSpot::z, &BeamSpot::sigma_y, &BeamSpot::dx_dz})
    EXPECT_NEAR(combined.errors.*of, whole.errors.*of, 0.1 * whole.errors.*of);
  EXPECT_EQ(combined.vertices, whole.vertices);
}

/// Reconstructs the events with a beam spot that is off by (-offset, offset / 2), and expects the fit to say so.
void expect_offsets_found(const Conditions& conditions, std::span<const RawEvent> events) {
  const Engine reconstruct(conditions);
  for (const float offset : {200 * kMicrometre, 2000 * kMicrometre}) {
    BeamSpot stale = conditions.beam_spot;
    stale.x -= offset;
    stale.y += offset / 2;
    Samples samples;
    for (const RawEvent& event : events) samples.push_back(sample_of(reconstruct(Event{event.fragments(), stale})));
    const BeamFit fit = fit_of(samples);
    EXPECT_NEAR(fit.spot.x - stale.x, offset, 0.05 * offset);
    EXPECT_NEAR(fit.spot.y - stale.y, -offset / 2, 0.05 * offset / 2);
  }
}

TEST(BeamFit, FindsAStaleBeamSpotInTheReferenceEvents) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  expect_offsets_found(read_conditions(reference_data() / "ttbar"), read_events(reference_data() / "ttbar"));
}

TEST(BeamFit, IsRightOrAbsentHoweverStaleTheBeamSpotOfTheReferenceEvents) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  const Engine reconstruct(read_conditions(reference_data() / "ttbar"));
  const std::vector<RawEvent> events = read_events(reference_data() / "ttbar");
  for (const float offset : {0.4F, 0.8F, 1.F, 1.1F, 1.2F, 1.5F, 2.F}) {
    Samples samples;
    for (const RawEvent& event : events)
      samples.push_back(sample_of(reconstruct(Event{event.fragments(), BeamSpot{-offset, offset / 2, 0}})));
    const std::optional<BeamFit> fit = fit_beam_spot(samples);
    EXPECT_TRUE(fit || offset > 1) << offset;
    EXPECT_NEAR(fit.value_or(BeamFit()).spot.x, 0, 0.05 * offset);
  }
}

TEST(BeamFit, FindsAStaleBeamSpotInSimulatedEvents) {
  std::vector<RawEvent> events;
  for (int number = 1; number <= 30; ++number)
    events.push_back(simulate({.pileup = 0, .hard_collision = false, .gun = {.muons = 150}}, number));
  expect_offsets_found(nominal(), events);
}

Monitor::Layout nominal_layout(const ReconstructionSettings& preset = {}) {
  return std::make_shared<DetectorLayout>(make_layout(nominal(), preset));
}

TEST(Layout, HasTheRingsOfPhase1AndTheMaskedModules) {
  ReconstructionSettings preset;
  preset.masked_modules = {5};
  Conditions conditions = nominal();
  for (CablingSlot& slot : conditions.readout->cabling) {
    const bool is_flagged = slot.module == 700 || (slot.module == 701 && slot.chip > 0);
    if (slot.state == ChipState::kActive && is_flagged) slot.state = ChipState::kMasked;
  }
  const DetectorLayout layout = make_layout(conditions, preset);
  std::map<std::uint32_t, int> in_ring;
  std::vector<int> masked;
  for (int module = 0; module < kModules; ++module) {
    ++in_ring[layout.modules[module].ring];
    if (layout.modules[module].is_masked) masked.push_back(module);
    EXPECT_EQ(layout.modules[module].layer, layer_of_module(module));
  }
  std::map<int, int> rings_of_size;
  for (const auto& [ring, modules] : in_ring) ++rings_of_size[modules];
  // Each barrel layer has 8 rings of 12, 28, 44 or 64 ladders, and each of the 6 disks has rings of 44 and 68.
  EXPECT_EQ(rings_of_size, (std::map<int, int>{{12, 8}, {28, 8}, {44, 14}, {64, 8}, {68, 6}}));
  EXPECT_THAT(masked, ElementsAre(5, 700));
}

TEST(ModuleStates, EachModuleIsHeldAgainstItsRing) {
  std::vector<ModuleCount> modules;
  const auto add_ring = [&](std::initializer_list<std::uint64_t> hits) {
    const std::uint32_t ring = modules.empty() ? 0 : modules.back().ring + 1;
    for (const std::uint64_t count : hits) modules.push_back({count, ring});
  };
  const auto states = [&] {
    std::string letters;
    for (const ModuleVerdict& verdict : judge_modules(modules)) letters += name(verdict.state).front();
    return letters;
  };
  add_ring({1000, 1000, 1000, 99, 100, 0, 3100, 3101, 1000, 1000});
  modules[5].is_masked = true;
  add_ring({0, 0, 0, 200, 200});
  add_ring({0, 0});
  EXPECT_EQ(states(), "ooodomonoodddoodd");
  modules.clear();
  add_ring({0, 49, 49, 49, 248});
  EXPECT_EQ(states(), "uuuun");
}

class Monitoring : public testing::Test {
 protected:
  Monitoring() { monitor.expect({&layout, 1}); }

  void record(RunTime time, const Result& result, std::chrono::seconds after = {}) {
    Census census = {.fed_words = {3}};
    if (monitor.wants_module_hits()) census.module_hits.assign(kModules, 2);
    monitor.record({layout, time, result, {}, census}, start + after);
  }
  std::array<std::uint64_t, 4> window() const {
    const Monitor::Window window = monitor.recent().window;
    return {window.run, window.first_lumisection, window.last_lumisection, window.events};
  }

  const Monitor::Layout layout = nominal_layout();
  const Monitor::Clock::time_point start = Monitor::Clock::now();
  Monitor monitor;
};

TEST_F(Monitoring, ADisabledLinkIsNoFault) {
  Result result = empty_result();
  result.faults = {{1201, FaultType::kErrorWord, 5}};
  result.fed_errors = {{1201, 7, 25, 2}, {1201, 7, 29, 3}};
  result.silent_feds = {1202};
  result.layer_hits[9] = 4;
  for (const std::uint32_t lumisection : {1, 2}) record({1, lumisection}, result);

  const Monitor::Totals totals = monitor.totals();
  EXPECT_EQ(totals.feds.size(), 108);
  EXPECT_EQ(totals.faults[1][static_cast<int>(FaultType::kErrorWord)], 6);
  EXPECT_EQ(totals.disabled_links[1], 4);
  EXPECT_EQ(totals.silent_events[2], 2);
  EXPECT_EQ(totals.words[0], 6);
  EXPECT_EQ(totals.layer_hits[9], 8);
  using Errors = decltype(Monitor::Recent::errors);
  EXPECT_EQ(monitor.recent().errors, (Errors{{{1201, 7, 25}, 4}, {{1201, 7, 29}, 6}}));
}

TEST_F(Monitoring, ErrorsAddUpInWhateverOrderTheyFirstCome) {
  std::mt19937 random(1);
  decltype(Monitor::Recent::errors) expected;
  for (int event = 0; event < 50; ++event) {
    Result result;
    for (std::uint32_t link = 0; link < 64; ++link) {
      if (random() % 8 != 0) continue;
      result.fed_errors.push_back({1200 + link / 32, link, 29, link + 1});
      expected[{1200 + link / 32, link, 29}] += link + 1;
    }
    record({1, 1}, result);
  }
  EXPECT_EQ(monitor.recent().errors, expected);
}

TEST_F(Monitoring, TheWindowHasTheLastFiveLumisectionsOfTheNewestRun) {
  EXPECT_THAT(window(), ElementsAre(0, 0, 0, 0));
  for (const std::uint32_t lumisection : {1, 2, 1, 3, 4, 5, 6, 5}) record({7, lumisection}, {});
  EXPECT_THAT(window(), ElementsAre(7, 2, 6, 6));
  record({7, 10}, {});
  EXPECT_THAT(window(), ElementsAre(7, 6, 10, 2));
  record({8, 1}, {});
  record({7, 10}, {});
  EXPECT_THAT(window(), ElementsAre(8, 1, 1, 1));
  EXPECT_EQ(monitor.recent().words[0], 3);
  EXPECT_EQ(monitor.totals().words[0], 33);
}

TEST_F(Monitoring, ItFollowsABeamThatMovesWhileTheEventsKeepTheirLumisection) {
  std::mt19937 random(1);
  BeamSpot moved = kTiltedBeam;
  moved.x += 0.02F;
  for (int second = 0; second < 240; second += 4) {
    record({1, 1}, toy_result(second < 120 ? kTiltedBeam : moved, random), std::chrono::seconds(second));
    if (second != 116 && second != 236) continue;
    const BeamFit fit = monitor.beam().fit.value_or(BeamFit());
    EXPECT_NEAR(fit.spot.x, second < 120 ? kTiltedBeam.x : moved.x, 5 * kMicrometre);
  }
}

TEST_F(Monitoring, ALumisectionTakesNoMoreTracksAndModulesThanItNeeds) {
  std::mt19937 random(1);
  const Result result = toy_result(kTiltedBeam, random);
  for (int i = 0; i < 1200; ++i) record({1, 1}, result);
  EXPECT_EQ(monitor.recent().window.events, 1200);
  EXPECT_EQ(monitor.recent().module_events, Monitor::kModuleEvents);
  EXPECT_EQ(monitor.recent().modules.at(9).hits, 2 * Monitor::kModuleEvents);
  EXPECT_EQ(monitor.beam().fit.value_or(BeamFit()).vertices, Monitor::kBeamTracks / 8);
  record({1, 2}, result);
  EXPECT_TRUE(monitor.wants_module_hits());
}

TEST_F(Monitoring, ItPassesOverAnotherDetector) {
  const Monitor::Layout other = std::make_shared<DetectorLayout>(DetectorLayout{"other", 3});
  monitor.expect(std::array{other, layout});
  monitor.record({other, {1, 1}, Result(), {}, Census()});
  EXPECT_THAT(window(), ElementsAre(0, 0, 0, 0));
  monitor.expect({&other, 1});
  monitor.record({other, {1, 1}, Result(), {}, Census()});
  EXPECT_THAT(window(), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(monitor.recent().modules, IsEmpty());
}

TEST_F(Monitoring, SeveralThreadsLoseNoEvent) {
  std::mt19937 random(1);
  const Result result = toy_result(kTiltedBeam, random);
  {
    const auto work = [&] {
      for (std::uint32_t i = 0; i < 200; ++i) {
        record({1, i / 50}, result);
        if (i % 50 == 0) monitor.beam();
      }
    };
    const std::array threads = {std::jthread(work), std::jthread(work), std::jthread(work)};
  }
  EXPECT_THAT(window(), ElementsAre(1, 0, 3, 600));
}

}  // namespace
}  // namespace pixeltrack::test
