#include "data/nominal_detector.h"

#include <algorithm>
#include <numbers>

#include "data/particle.h"
#include "data/random.h"
#include "engine/phase1/addresses.h"

namespace pixeltrack::sim {
namespace {

using std::numbers::pi;
constexpr double kDegree = pi / 180;

constexpr SensorSizes kSensors = {
    .barrel_thickness = 0.0285F, .disk_thickness = 0.029F, .pitch_x = 0.01F, .pitch_y = 0.015F};

/// The beam is off the axis, as in real running, so that code which forgets the beam spot gives wrong results.
constexpr BeamSpot kBeamSpot = {0.01F, -0.04F, 0.3F};

/// The errors of a hit's position in cm, for a cluster that is several pixels, one normal pixel or one big pixel wide.
/// They were measured by reconstructing this simulation's muons of 1 to 10 GeV, as the mean of the residuals' r.m.s.
/// and the width of their core. Measure them again when the model of the sensors changes.
struct Resolution {
  std::array<float, 3> x;
  std::array<float, 3> y;
};
constexpr Resolution kLayer0Resolution = {{9e-4F, 20e-4F, 41e-4F}, {27e-4F, 35e-4F, 67e-4F}};
constexpr Resolution kBarrelResolution = {{7e-4F, 11e-4F, 39e-4F}, {21e-4F, 32e-4F, 67e-4F}};
constexpr Resolution kInnerRingResolution = {{7e-4F, 9e-4F, 41e-4F}, {15e-4F, 9e-4F, 50e-4F}};
constexpr Resolution kOuterRingResolution = {{9e-4F, 6e-4F, 34e-4F}, {12e-4F, 18e-4F, 60e-4F}};

/// The tangent of the Lorentz angle, for a sensor whose normal is at right angles to the field.
constexpr double kTanLorentzAngle = 0.3;

constexpr std::array<double, kBarrelLayers> kBarrelRadii = {2.9, 6.8, 10.9, 16.0};
/// Ladders lie in turn outside and inside their layer's radius, so that they overlap. The inner ones face the beam.
constexpr double kLadderStagger = 0.17;
constexpr double kModuleSpacing = 6.7;

/// A disk has two rings of blades, turned like those of a turbine. A blade has a module on each face.
struct Ring {
  int blades;
  double radius;  ///< of the modules' centres
  double z;       ///< the offset from the disk's z
  double lean;    ///< of the blades' outer ends, away from the interaction point
  Resolution resolution;
};
constexpr std::array<Ring, 2> kRings = {
    {{22, 7.8, 1.1, 12 * kDegree, kInnerRingResolution}, {34, 12.8, -1.1, 0, kOuterRingResolution}}};
constexpr std::array<double, 3> kDiskZ = {32, 39.5, 49};
constexpr double kBladeTurn = 20 * kDegree;
constexpr double kBladeThickness = 0.2;

std::array<float, 3> to_array(const Vector& vector) {
  return {static_cast<float>(vector.x()), static_cast<float>(vector.y()), static_cast<float>(vector.z())};
}

Vector outward_at(double phi) {
  return {std::cos(phi), std::sin(phi), 0};
}

ModuleGeometry place_module(std::uint32_t id, const Vector& centre, const Vector& y, const Vector& normal,
                            double thickness, const Resolution& resolution) {
  // Electrons drift along the normal, and the field pushes them at right angles to both.
  const Vector drift = -thickness * kTanLorentzAngle * normal.cross(Vector::UnitZ());
  const auto axis = [&](const Vector& direction, const std::array<float, 3>& sigma) {
    const auto width = static_cast<float>(drift.dot(direction));
    return ModuleAxis{width / 2, width, static_cast<float>(-centre.dot(direction)), sigma, to_array(direction)};
  };
  return {id,
          axis(y.cross(normal), resolution.x),
          axis(y, resolution.y),
          static_cast<float>(-centre.dot(normal)),
          to_array(centre),
          to_array(normal)};
}

// Detector ids have CMS's bit fields, whose numbers count from 1.
std::uint32_t barrel_id(int layer, int ladder, int module) {
  return 0x12000000 | (layer + 1) << 20 | (ladder + 1) << 12 | (module + 1) << 2;
}

std::uint32_t disk_id(int side, int disk, int blade, int face) {
  return 0x14000004 | (side > 0 ? 2 : 1) << 23 | (disk + 1) << 18 | (blade + 1) << 12 | (face + 1) << 10;
}

void add_barrel_layer(int layer, std::vector<ModuleGeometry>& modules) {
  const int ladders = (kFirstModule[layer + 1] - kFirstModule[layer]) / kModulesPerLadder;
  const Resolution& resolution = layer == 0 ? kLayer0Resolution : kBarrelResolution;
  for (int ladder = 0; ladder < ladders; ++ladder) {
    const Vector outward = outward_at(2 * pi * (ladder + 0.5) / ladders);
    const double facing = ladder % 2 == 0 ? 1 : -1;
    for (int module = 0; module < kModulesPerLadder; ++module) {
      const double z = (module + 0.5 - kModulesPerLadder / 2.) * kModuleSpacing;
      modules.push_back(place_module(barrel_id(layer, ladder, module),
                                     (kBarrelRadii[layer] + facing * kLadderStagger) * outward + Vector(0, 0, z),
                                     -Vector::UnitZ(), facing * outward, kSensors.barrel_thickness, resolution));
    }
  }
}

/// `side` is the sign of z.
void add_disk(int side, int disk, std::vector<ModuleGeometry>& modules) {
  const Vector away(0, 0, side);
  for (int face = 0; face < 2; ++face) {
    const double facing = face == 0 ? 1 : -1;
    int blade = 0;
    for (const Ring& ring : kRings) {
      for (int place = 0; place < ring.blades; ++place, ++blade) {
        // The modules of one face cover the gaps between those of the other.
        const Vector outward = outward_at(2 * pi * (place + 0.5 * face) / ring.blades);
        const Vector y = std::cos(ring.lean) * outward + std::sin(ring.lean) * away;
        const Vector unturned = std::cos(ring.lean) * away - std::sin(ring.lean) * outward;
        const Vector normal = std::cos(kBladeTurn) * unturned + std::sin(kBladeTurn) * Vector::UnitZ().cross(outward);
        const Vector centre = ring.radius * outward + (kDiskZ[disk] + ring.z - facing * kBladeThickness / 2) * away;
        modules.push_back(place_module(disk_id(side, disk, blade, face), centre, y, facing * normal,
                                       kSensors.disk_thickness, ring.resolution));
      }
    }
  }
}

/// Connects the modules from `first` up to `end` to the FEDs of `crates` crates, dealing them out in turn. A crate has
/// room for 12 FEDs.
void cable(int first, int end, int first_crate, int crates, int feds_per_crate, Readout& readout) {
  const int feds = crates * feds_per_crate;
  for (int turn = 0; turn < feds; ++turn) {
    const std::uint32_t fed = kFirstFed + 12 * (first_crate + turn / feds_per_crate) + turn % feds_per_crate;
    readout.feds.push_back(fed);
    int links = 0;
    for (int module = first + turn; module < end; module += feds) {
      // The two inner layers are the busiest, and get more links.
      const int chips_per_link = std::min(2 << layer_of_module(module), kRocsPerLink);
      for (int chip = 0; chip < kChipsPerModule; ++chip) {
        readout.cabling[cabling_slot(fed, links + 1 + chip / chips_per_link, 1 + chip % chips_per_link)] = {
            readout.modules[module].detector_id, static_cast<std::uint16_t>(module), static_cast<std::uint8_t>(chip),
            ChipState::kActive};
      }
      links += kChipsPerModule / chips_per_link;
    }
  }
}

/// Gains of 3.2 +- 0.06 and pedestals of 16 +- 5 ADC counts, so that a pixel saturates near 36,000 electrons.
void calibrate(Readout& readout) {
  readout.gain_scale = {
      .min_pedestal = 0, .pedestal_step = 1, .min_gain = 0, .gain_step = 0.04F, .dead_code = 255, .noisy_code = 254};
  Random random(0);
  const auto code_near = [&](int mean, int reach) {
    const int up = random.below(reach + 1);
    return static_cast<std::uint8_t>(mean + up - random.below(reach + 1));
  };
  readout.gains.resize(kModules * kGainsPerModule);
  for (GainCodes& codes : readout.gains) codes = {code_near(80, 3), code_near(16, 12)};
}

}  // namespace

Conditions nominal_conditions() {
  Readout readout;
  readout.sensors = kSensors;
  for (int layer = 0; layer < kBarrelLayers; ++layer) add_barrel_layer(layer, readout.modules);
  for (const int side : {1, -1}) {
    for (int disk = 0; disk < std::ssize(kDiskZ); ++disk) add_disk(side, disk, readout.modules);
  }
  readout.cabling.resize(kCablingSlots);
  cable(0, kBarrelModules, 0, 8, 10, readout);
  cable(kBarrelModules, kModules, 8, 4, 7, readout);
  calibrate(readout);
  return make_phase1_conditions(std::move(readout), kBeamSpot);
}

}  // namespace pixeltrack::sim
