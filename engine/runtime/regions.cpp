#include "engine/runtime/regions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/phase1/addresses.h"
#include "engine/phase1/hit_position.h"
#include "engine/physics/functions.h"
#include "engine/runtime/hit_input.h"

namespace pixeltrack {
namespace {

constexpr float kMaxEta = 20;
/// In cm, for the errors of a fit and the scattering after it.
constexpr float kSlackInZ = 0.3F;

/// No less than the arc sine of `x`, from 0 to 1, and no more than a right angle.
float arc_sine_bound(float x) {
  const float sine = std::min(x, 1.F);
  return sine * (1 + (kPi / 2 - 1) * sine * sine);
}

float angle_between(std::int32_t iphi, std::int32_t other_iphi) {
  return to_real(abs(wrap_to_16_bits(iphi - other_iphi))) * kRadiansPerIphi;
}

/// Takes a footprint whose `spread` is its own half-width in azimuth, and adds the ways in which tracks get there.
Footprint with_tracks(Footprint footprint, float max_r, const MethodSettings& settings) {
  const float max_dca = settings.links.max_dca;
  // A circle of radius R from the beam reaches r at an angle of asin(r / 2R) to its first direction.
  const float sine = std::clamp(max_r / (2 * settings.doublets.min_radius + 1e-6F), 1e-6F, 1.F);
  footprint.min_arc = std::max(footprint.min_r - max_dca, 0.F);
  footprint.max_arc = max_r * arc_sine_bound(sine) / sine;
  footprint.spread +=
      arc_sine_bound(sine) + (max_dca < footprint.min_r ? arc_sine_bound(max_dca / footprint.min_r) : kPi);
  return footprint;
}

Footprint footprint_of(const ModuleGeometry& module, const SensorSizes& sizes, const MethodSettings& settings) {
  // A grid of points finds the least radius too, which for a flat module need not be at a corner.
  constexpr int kSteps = 2;
  const std::array<float, 3>& centre = module.centre;
  Footprint footprint = {kNoLimit, centre[2], centre[2], 0, 0, integer_azimuth(centre[0], centre[1]), 0};
  float max_r = 0;
  for (int i = -kSteps; i <= kSteps; ++i) {
    for (int j = -kSteps; j <= kSteps; ++j) {
      const float u = sizes.pitch_x * Rows::kMiddle * to_real(i) / kSteps;
      const float v = sizes.pitch_y * Columns::kMiddle * to_real(j) / kSteps;
      const auto along = [&](int k) { return centre[k] + u * module.x.direction[k] + v * module.y.direction[k]; };
      const Position<float> at = make_position(along(0), along(1), along(2));
      footprint.min_r = std::min(footprint.min_r, at.r);
      max_r = std::max(max_r, at.r);
      footprint.min_z = std::min(footprint.min_z, at.z);
      footprint.max_z = std::max(footprint.max_z, at.z);
      footprint.spread = std::max(footprint.spread, angle_between(integer_azimuth(at.x, at.y), footprint.iphi));
    }
  }
  return with_tracks(footprint, max_r, settings);
}

void check_region(const Region& region, std::size_t number) {
  const auto expect = [&](bool holds, const char* rule) {
    if (!holds) throw InvalidEvent(fmt::format("in region {}, {}", number, rule));
  };
  expect(std::abs(region.eta) <= kMaxEta, "eta must be from -20 to 20");
  expect(std::abs(region.phi) <= 2 * kPi, "phi must be in radians, from -2 pi to 2 pi");
  expect(region.delta_eta > 0 && region.delta_phi > 0, "the half-widths in eta and phi must be above 0");
  expect(region.min_z <= region.max_z, "the range in z must be two numbers, the lower one first");
}

}  // namespace

Regions::Regions(std::span<const Region> regions, const MethodSettings& settings) {
  if (regions.size() > kMostRegions) {
    throw InvalidEvent(
        fmt::format("there are {} regions, but an event may have at most {}", regions.size(), kMostRegions));
  }
  const auto cot_theta = [](float eta) {
    return static_cast<float>(std::sinh(std::clamp<double>(eta, -kMaxEta, kMaxEta)));
  };
  const float max_zip = settings.selection.max_zip;
  for (const Region& region : regions) {
    check_region(region, bounds_.size());
    bounds_.push_back({region, cot_theta(region.eta - region.delta_eta), cot_theta(region.eta + region.delta_eta),
                       std::clamp(region.min_z, -max_zip, max_zip), std::clamp(region.max_z, -max_zip, max_zip),
                       truncate(region.phi / kRadiansPerIphi)});
  }
}

bool Regions::hold(const Track& track) const {
  return track.fitted && std::ranges::any_of(bounds_, [&](const Bounds& bounds) {
           const Region& region = bounds.given;
           return track.cot_theta >= bounds.min_cot_theta && track.cot_theta <= bounds.max_cot_theta &&
                  track.zip >= region.min_z && track.zip <= region.max_z &&
                  std::abs(std::remainder(double{track.phi} - region.phi, 2 * std::numbers::pi)) <= region.delta_phi;
         });
}

bool Regions::reach(const Footprint& footprint, const BeamSpot& beam_spot) const {
  // A beam that is off the axis is allowed for on every side.
  const float offset = std::abs(beam_spot.x) + std::abs(beam_spot.y);
  const float spread = footprint.spread + (offset < footprint.min_r ? arc_sine_bound(offset / footprint.min_r) : kPi);
  const float min_arc = std::max(footprint.min_arc - offset, 0.F);
  const float max_arc = footprint.max_arc + offset;
  return std::ranges::any_of(bounds_, [&](const Bounds& bounds) {
    if (angle_between(footprint.iphi, bounds.iphi) > bounds.given.delta_phi + spread) return false;
    const float lowest = bounds.min_z + bounds.min_cot_theta * (bounds.min_cot_theta > 0 ? min_arc : max_arc);
    const float highest = bounds.max_z + bounds.max_cot_theta * (bounds.max_cot_theta > 0 ? max_arc : min_arc);
    return footprint.max_z - beam_spot.z >= lowest - kSlackInZ && footprint.min_z - beam_spot.z <= highest + kSlackInZ;
  });
}

bool Regions::reach(float x, float y, float z, const MethodSettings& settings) const {
  const float r = make_position(x, y, z).r;
  return reach(with_tracks({r, z, z, 0, 0, integer_azimuth(x, y), 0}, r, settings), BeamSpot());
}

RegionMap::RegionMap(const Conditions& conditions, const MethodSettings& settings)
    : settings_(settings), beam_spot_(conditions.beam_spot) {
  if (!conditions.readout) return;
  const Readout& readout = *conditions.readout;
  feds_ = make_fed_set(readout.feds);
  for (const ModuleGeometry& module : readout.modules)
    modules_.push_back(footprint_of(module, readout.sensors, settings));
  unconnected_links_.fill(UINT64_MAX);
  for (int slot = 1; slot < kCablingSlots; ++slot) {
    const Connection connection = {static_cast<std::uint8_t>((slot - 1) / kSlotsPerFed),
                                   static_cast<std::uint8_t>((slot - 1) % kSlotsPerFed / kRocsPerLink + 1),
                                   readout.cabling[slot].module};
    if (readout.cabling[slot].state == ChipState::kUnconnected || !feds_[connection.fed]) continue;
    if (connections_.empty() || connections_.back() != connection) connections_.push_back(connection);
    unconnected_links_[connection.fed] &= ~(std::uint64_t{1} << connection.link);
  }
}

NeededLinks RegionMap::links_for(const Regions& regions, const BeamSpot& beam_spot) const {
  std::array<bool, kModules> is_reached;
  for (std::size_t i = 0; i < modules_.size(); ++i) is_reached[i] = regions.reach(modules_[i], beam_spot);
  NeededLinks needed = {{}, unconnected_links_};
  for (const Connection& connection : connections_) {
    if (!is_reached[connection.module]) continue;
    needed.feds[connection.fed] = true;
    needed.of_fed[connection.fed] |= std::uint64_t{1} << connection.link;
  }
  return needed;
}

std::vector<std::uint32_t> RegionMap::feds_for(std::span<const Region> regions,
                                               const std::optional<BeamSpot>& beam_spot) const {
  if (beam_spot && !is_usable(*beam_spot)) throw InvalidEvent(rule_for_beam_spots());
  const FedSet feds = regions.empty() ? feds_ : links_for({regions, settings_}, beam_spot.value_or(beam_spot_)).feds;
  std::vector<std::uint32_t> ids;
  for (std::uint32_t fed = 0; fed < kMaxFeds; ++fed) {
    if (feds[fed]) ids.push_back(kFirstFed + fed);
  }
  return ids;
}

}  // namespace pixeltrack
