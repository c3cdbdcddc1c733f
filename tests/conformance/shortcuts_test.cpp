// Seeded tests that aim at the edges of the cpu back end's shortcuts: its filters in 16 bits, and its screening of
// triplets. Neither may change a result.
#include <cmath>
#include <numbers>
#include <random>

#include "engine/physics/link_cuts.h"
#include "tests/conformance/every_backend.h"
#include "tests/reference/reference.h"
#include "tests/support/toy_detector.h"

namespace pixeltrack::test {
namespace {

using Triple = std::array<Hit, 3>;

/// Three layers of one module each, of any size from millimetres to metres, with random cuts.
class ThreeLayers {
 public:
  /// A track, by what the filters look at.
  struct Aim {
    double phi;
    double slope;
    double z0 = 0;
    double curvature = 0;
    double kink = 0;  ///< in cm along z, at the outer hit
    double size_step = 0;
    std::array<double, 3> r = {};
    int size = 0;
  };

  explicit ThreeLayers(unsigned seed) : random_(seed) {
    const double scale = log_uniform(0.1, 30);
    conditions.detector.name = preset.detector = "three";
    for (int layer = 0; layer < 3; ++layer) {
      radius_[layer] = (layer > 0 ? radius_[layer - 1] : 0) + scale * log_uniform(0.3, 6);
      conditions.detector.layers.push_back({true, layer});
      conditions.detector.modules.push_back({{0, 0, 0}, {0, 1, 0}, {0, 0, 1}});
    }
    preset.pairs = {{0, 1, 16384}, {1, 2, 16384}};
    preset.doublets.max_z0 = static_cast<float>(scale * log_uniform(0.1, 50));
    preset.doublets.min_radius = static_cast<float>(radius_[2] * log_uniform(0.7, 100));
    preset.doublets.shape.layer0_max_difference = static_cast<int>(log_uniform(1, 1000));
    preset.doublets.shape.max_difference = static_cast<int>(log_uniform(1, 1000));
    preset.links.barrel_theta = static_cast<float>(log_uniform(1e-5, 0.03));
    preset.links.max_curvature = preset.links.max_dca = preset.links.layer0_max_dca = 1e4F;
    preset.links.fishbone_cos2 = 2;
    steepest_ = std::min(log_uniform(0.1, 40), 4000 / radius_[2]);
  }

  Aim straight_track() {
    Aim aim = {uniform(-std::numbers::pi, std::numbers::pi), uniform(-steepest_, steepest_)};
    for (int layer = 0; layer < 3; ++layer) aim.r[layer] = radius_[layer] * uniform(0.98, 1.02);
    aim.size = random_() % 8 == 0 ? 0 : static_cast<int>(log_uniform(1, 28000));
    return aim;
  }

  static Triple hits_of(const Aim& aim) {
    Triple hits;
    for (int layer = 0; layer < 3; ++layer) {
      const double r = aim.r[layer];
      const double phi = aim.phi + std::asin(std::clamp(r * aim.curvature / 2, -1., 1.));
      Hit& hit = hits[layer] = {.module = static_cast<std::uint16_t>(layer),
                                .size_y = static_cast<std::int16_t>(aim.size + (layer == 1 ? 0 : aim.size_step)),
                                .var_x = 1e-6F,
                                .var_y = 1e-6F,
                                .x = static_cast<float>(r * std::cos(phi)),
                                .y = static_cast<float>(r * std::sin(phi)),
                                .z = static_cast<float>(aim.z0 + aim.slope * r + (layer == 2 ? aim.kink : 0))};
      hit.iphi = static_cast<std::int16_t>(integer_azimuth(hit.x, hit.y));
    }
    return hits;
  }

  bool is_link(const Triple& hits) const {
    const auto point = [&](int i) { return reference::space_point(hits[i], conditions.detector, preset); };
    const auto cuts = [&](int i) { return reference::cuts_of(preset.pairs[i], conditions.detector, preset); };
    return passes_other_link_cuts(point(0), point(1), point(2), cuts(0), cuts(1), preset);
  }

  /// Moves one of the track's parameters, up or down, until the exact cuts only just pass it.
  void push_to_edge(Aim& aim, double Aim::*parameter) {
    double passes = 0;
    double fails = (random_() % 2 == 0 ? 1 : -1) * 3000.;
    for (int halving = 0; halving < 50; ++halving) {
      aim.*parameter = (passes + fails) / 2;
      (is_link(hits_of(aim)) ? passes : fails) = aim.*parameter;
    }
    aim.*parameter = passes;
  }

  double uniform(double low, double high) { return low + (high - low) * static_cast<double>(random_()) / 0x1p32; }
  double log_uniform(double low, double high) { return std::exp(uniform(std::log(low), std::log(high))); }

  Conditions conditions;
  ReconstructionSettings preset;

 private:
  std::mt19937 random_;
  std::array<double, 3> radius_ = {};
  double steepest_ = 0;
};

/// The other back ends have no such shortcuts, and some of them are slow.
unsigned seeds_for(const BackendChoice& choice) {
  return choice.backend == "cpu" ? 100 : 2;
}

TEST_P(EveryBackend, NoFilterLosesALinkThatTheExactCutsOnlyJustPass) {
  using Aim = ThreeLayers::Aim;
  constexpr std::array kParameters = {&Aim::z0, &Aim::curvature, &Aim::kink, &Aim::size_step};
  constexpr int kTracks = 32;
  for (unsigned seed = 1; seed <= seeds_for(GetParam()); ++seed) {
    ThreeLayers layers(seed);
    HitColumns hits;
    int links = 0;
    for (int track = 0; track < kTracks; ++track) {
      Aim aim = layers.straight_track();
      layers.push_to_edge(aim, kParameters[track % kParameters.size()]);
      const Triple triple = ThreeLayers::hits_of(aim);
      links += layers.is_link(triple) ? 1 : 0;
      for (const Hit& hit : triple) hits.add(hit);
    }
    ASSERT_GT(links, kTracks / 2) << seed;
    settings.reconstruction = layers.preset;
    const Result result = engine(layers.conditions)(hits.input());
    ASSERT_EQ(result.status, Status::kOk) << seed << ": " << result.message;
    EXPECT_EQ(result.counts.ntuplets,
              reference::find_ntuplets(result.hits, layers.conditions.detector, layers.preset).is_contained.size())
        << seed;
  }
}

/// Without rejected tracks, `cpu` judges triplets before it has fitted them whole.
TEST_P(EveryBackend, TheGoodTracksAreTheSameWithoutTheRejectedOnes) {
  std::size_t good = 0;
  std::size_t not_finite = 0;
  for (unsigned seed = 1; seed <= seeds_for(GetParam()); ++seed) {
    ThreeLayers layers(seed);
    ReconstructionSettings& preset = layers.preset;
    preset.doublets.min_radius = 0;
    preset.selection.triplets = {1e4F, 0};
    preset.selection.max_zip = 1e4F;
    if (seed % 4 == 0) preset.fit.scattering_scale = 0;
    // Some hits nearly coincide, some tracks curl, and the errors span all that an input may have.
    HitColumns hits;
    for (int track = 0; track < 64; ++track) {
      ThreeLayers::Aim aim = layers.straight_track();
      if (seed % 3 == 0 && track % 8 == 0) aim.r[1] = aim.r[0] * (1 + layers.log_uniform(1e-8, 1e-2));
      aim.curvature = seed % 5 == 0 && track % 8 == 1 ? 2 / aim.r[2] : layers.uniform(-0.2, 0.2) / aim.r[2];
      if (seed % 7 == 0 && track % 8 == 2) aim.r = {1e-12, 2e-12, 3e-12};
      for (Hit hit : ThreeLayers::hits_of(aim)) {
        if (seed % 2 == 0) hit.var_x = static_cast<float>(layers.log_uniform(2e-14, 5e7));
        hits.add(hit);
      }
    }
    settings.reconstruction = preset;
    Engine reconstruct = engine(layers.conditions);
    Result all = reconstruct(hits.input());
    not_finite += std::ranges::count(all.tracks, false, &Track::fitted);
    std::erase_if(all.tracks, [](const Track& track) { return track.quality != Quality::kGood; });
    all.hits.clear();
    good += all.tracks.size();
    EXPECT_TRUE(identical(reconstruct(hits.input(), {}), all)) << seed;
  }
  EXPECT_GT(good, 10 * seeds_for(GetParam()));
  EXPECT_TRUE(not_finite > 0 || GetParam().backend != "cpu");
}

}  // namespace
}  // namespace pixeltrack::test
