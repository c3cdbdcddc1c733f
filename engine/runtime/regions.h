// Regions of interest: which hits, modules and FEDs the tracks of a region can touch, and which tracks are inside.
//
// A track of a region starts within the region's range in z, in a direction that the region holds. It bends no more
// than `doublets.min_radius` allows, and passes the beam within `links.max_dca`. The host decides all this before a
// back end sees the event, so every back end works on the same hits.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/runtime/payloads.h"

namespace pixeltrack {

inline constexpr std::size_t kMostRegions = 256;

/// Where a module or a hit lies, and how a track can get there.
struct Footprint {
  float min_r;
  float min_z;
  float max_z;
  float min_arc;  ///< the length in x-y of a track's way from the beam
  float max_arc;
  std::int32_t iphi;
  float spread;  ///< radians: how far from `iphi` the azimuth of such a track can be at the beam
};

/// The regions of one event.
class Regions {
 public:
  Regions() = default;
  /// Throws `InvalidEvent` if they are too many, or if one makes no sense.
  Regions(std::span<const Region> regions, const MethodSettings& settings);

  bool empty() const { return bounds_.empty(); }
  bool hold(const Track& track) const;
  /// `beam_spot` is where the beam spot lies in the footprint's frame.
  bool reach(const Footprint& footprint, const BeamSpot& beam_spot) const;
  /// For a hit whose position is measured from the beam spot.
  bool reach(float x, float y, float z, const MethodSettings& settings) const;

 private:
  struct Bounds {
    Region given;
    float min_cot_theta;
    float max_cot_theta;
    float min_z;  ///< within the range that the preset accepts
    float max_z;
    std::int32_t iphi;
  };

  std::vector<Bounds> bounds_;
};

/// The links of the FEDs that some regions need.
struct NeededLinks {
  FedSet feds;
  std::array<std::uint64_t, kMaxFeds> of_fed = {};  ///< bit i is set if words with the link number i are to be read
};

/// The modules of one set of conditions as one preset's tracks see them. It is empty if the set has no readout.
class RegionMap {
 public:
  RegionMap(const Conditions& conditions, const MethodSettings& settings);

  NeededLinks links_for(const Regions& regions, const BeamSpot& beam_spot) const;

  /// The ids of the FEDs that these regions need, or of all if there is no region. Throws `InvalidEvent`.
  std::vector<std::uint32_t> feds_for(std::span<const Region> regions, const std::optional<BeamSpot>& beam_spot) const;

 private:
  /// A link, and a module that has chips on it.
  struct Connection {
    std::uint8_t fed;
    std::uint8_t link;
    std::uint16_t module;

    bool operator==(const Connection&) const = default;
  };

  MethodSettings settings_;
  BeamSpot beam_spot_;
  FedSet feds_;
  std::vector<Footprint> modules_;
  std::vector<Connection> connections_;
  /// The link numbers that lead to no module. Their words are kept, so that they count as faults.
  std::array<std::uint64_t, kMaxFeds> unconnected_links_ = {};
};

}  // namespace pixeltrack
