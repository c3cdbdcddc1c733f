// An event that is mirrored or turned must give the mirrored or turned result.
//
// The raw data stays as it is, and only the conditions move the detector, so that both results come from the same
// pixels.
#include <string>
#include <tuple>

#include "engine/phase1/addresses.h"
#include "tests/data/study.h"

namespace pixeltrack::test {
namespace {

struct Symmetry {
  const char* name;
  std::array<float, 3> of_axis;  ///< the sign that x, y and z get

  /// The disks at +z and -z change places, so that the cuts for each side meet the other side's hits.
  int image_of(int module) const {
    constexpr int kModulesPerSide = (kModules - kBarrelModules) / 2;
    if (of_axis[2] > 0 || module < kBarrelModules) return module;
    return module < kBarrelModules + kModulesPerSide ? module + kModulesPerSide : module - kModulesPerSide;
  }

  Conditions image_of(const Conditions& conditions) const {
    Conditions image = conditions;
    for (CablingSlot& slot : image.readout->cabling) slot.module = image_of(slot.module);
    for (int module = 0; module < kModules; ++module) {
      std::copy_n(&conditions.readout->gains[gain_index(module, 0, 0)], kGainsPerModule,
                  &image.readout->gains[gain_index(image_of(module), 0, 0)]);
      ModuleGeometry& moved = image.readout->modules[image_of(module)] = conditions.readout->modules[module];
      for (std::array<float, 3>* vector : {&moved.centre, &moved.normal, &moved.x.direction, &moved.y.direction}) {
        for (int axis = 0; axis < 3; ++axis) (*vector)[axis] *= of_axis[axis];
      }
    }
    const BeamSpot& spot = conditions.beam_spot;
    return make_phase1_conditions(*image.readout, {of_axis[0] * spot.x, of_axis[1] * spot.y, of_axis[2] * spot.z});
  }

  /// The sign that each of a track's five parameters gets. Only the sense of rotation decides those in x-y.
  float sign_of(int parameter) const { return parameter < 3 ? of_axis[0] * of_axis[1] : of_axis[2]; }

  double image_of_phi(double phi) const { return std::atan2(of_axis[1] * std::sin(phi), of_axis[0] * std::cos(phi)); }
};

constexpr Symmetry kMirrorInZ = {"MirrorInZ", {1, 1, -1}};
constexpr Symmetry kMirrorInCharge = {"MirrorInCharge", {1, -1, 1}};
constexpr Symmetry kHalfTurn = {"HalfTurn", {-1, -1, 1}};  ///< moves the tracks along x on to the seam in phi

/// A track's hits by their modules and their places in those.
using HitPlaces = std::vector<std::tuple<int, float, float>>;

template <class MapModule>
std::map<HitPlaces, Track> tracks_by_hits(const Result& result, MapModule map_module) {
  std::map<HitPlaces, Track> tracks;
  for (const Track& track : result.tracks) {
    HitPlaces places;
    for (int i = 0; i < track.hit_count; ++i) {
      const Hit& hit = result.hits[track.hits[i]];
      places.emplace_back(map_module(hit.module), hit.x_local, hit.y_local);
    }
    tracks.emplace(places, track);
  }
  return tracks;
}

/// All but phi is exact, since a change of sign changes no rounding.
testing::AssertionResult is_image(const Track& image, const Track& track, const Symmetry& symmetry) {
  Track expected = track;
  expected.hits = image.hits;
  expected.vertex = image.vertex;
  if (track.fitted) {
    const double gap = std::remainder(image.phi - symmetry.image_of_phi(track.phi), 2 * std::numbers::pi);
    if (std::abs(gap) > 1e-6) return testing::AssertionFailure() << "phi differs by " << gap;
    expected.phi = image.phi;
  }
  expected.tip *= symmetry.sign_of(1);
  expected.q_over_pt *= symmetry.sign_of(2);
  expected.cot_theta *= symmetry.sign_of(3);
  expected.zip *= symmetry.sign_of(4);
  if (image == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "pT " << track.pt() << ", eta " << track.eta() << ", chi2 " << track.chi2
                                     << " became " << image.pt() << ", " << image.eta() << ", " << image.chi2;
}

RawEvent event_with_stiff_muons() {
  return simulate({.pileup = 10, .gun = {.muons = 100, .min_pt = 20, .max_pt = 1000}});
}

class MovedEvent : public testing::TestWithParam<std::tuple<Symmetry, FitMethod>> {};

TEST_P(MovedEvent, GivesTheMovedTracksAndVertices) {
  const auto [symmetry, method] = GetParam();
  ReconstructionSettings settings;
  // The default tangent in s-z is the clockwise one, which has no mirror in charge.
  settings.fit = {.method = method, .true_tangent = symmetry.sign_of(2) < 0};
  settings.links.max_curvature = settings.field / 0.7F;  // tighter than the cuts on doublets, which would hide it
  // The default method gives a track between equal neighbours to the lower in z, so it has no mirror there.
  if (symmetry.of_axis[2] < 0) settings.vertices.method = VertexMethod::kIterative;
  const RawEvent raw = event_with_stiff_muons();
  const Result result = Engine(nominal(), on_cpu(settings))(raw);
  const Result moved = Engine(symmetry.image_of(nominal()), on_cpu(settings))(raw);
  ASSERT_GT(result.counts.tracks, 200);
  ASSERT_GT(result.counts.vertices, 5);
  ASSERT_EQ(moved.counts, result.counts);

  const auto images = tracks_by_hits(moved, [&, s = symmetry](int module) { return s.image_of(module); });
  for (const auto& [places, track] : tracks_by_hits(result, std::identity())) {
    ASSERT_TRUE(images.contains(places));
    ASSERT_TRUE(is_image(images.at(places), track, symmetry));
    ASSERT_EQ(images.at(places).vertex, track.vertex);
  }
  // A vertex's sums run over its tracks in the opposite order, which changes their last bits.
  for (std::size_t i = 0; i < result.vertices.size(); ++i) {
    EXPECT_NEAR(moved.vertices[i].z, symmetry.of_axis[2] * result.vertices[i].z, 1e-5);
    EXPECT_NEAR(moved.vertices[i].pt2, result.vertices[i].pt2, 1e-5 * result.vertices[i].pt2);
  }
}

std::string name_of_move(const testing::TestParamInfo<MovedEvent::ParamType>& info) {
  const auto [symmetry, method] = info.param;
  return symmetry.name + std::string(method == FitMethod::kRiemann ? "Riemann" : "BrokenLine");
}

INSTANTIATE_TEST_SUITE_P(Symmetries, MovedEvent,
                         testing::Combine(testing::Values(kMirrorInZ, kMirrorInCharge, kHalfTurn),
                                          testing::Values(FitMethod::kBrokenLine, FitMethod::kRiemann)),
                         name_of_move);

TEST(TrueTangent, ChangesOnlyNegativeTracksAndThoseOnDisksMost) {
  const RawEvent raw = simulate({.pileup = 0, .hard_collision = false, .gun = {.muons = 300, .max_pt = 3}});
  const auto tracks = tracks_by_hits(Engine()(raw), std::identity());
  ReconstructionSettings settings;
  settings.fit.true_tangent = true;
  const Result corrected = Engine(nominal(), on_cpu(settings))(raw);
  Sample in_barrel, on_disks;
  for (const auto& [places, track] : tracks_by_hits(corrected, std::identity())) {
    if (track.quality != Quality::kGood) continue;
    const Track& before = tracks.at(places);
    if (track.charge() > 0) {
      EXPECT_EQ(track.covariance, before.covariance);
    } else {
      const bool on_disk = std::get<0>(places[1]) >= kBarrelModules;
      (on_disk ? on_disks : in_barrel).add(std::abs(track.variance(3) / before.variance(3) - 1));
    }
  }
  EXPECT_LT(in_barrel.median(), 1e-4);
  EXPECT_GT(on_disks.median(), 1e-3);
}

}  // namespace
}  // namespace pixeltrack::test
