// From the tracks and vertices of some events to the beam spot, in the detector's frame. Lengths are in cm.
//
// The beam line comes from the d0-phi fit of CMS's online monitoring (`BSFitter` in CMSSW). The widths come from how
// the impact parameters of two tracks of one collision go together, which does not depend on the tracks' resolution.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pixeltrack/result.h"

namespace pixeltrack {

/// The little that the fit needs of one event.
struct BeamSample {
  struct KeptTrack {
    float phi;
    float tip;
    float tip_variance;
    float zip;
    float cot_theta;
  };

  BeamSample(std::span<const Track> all_tracks, std::span<const Vertex> vertices, const BeamSpot& beam_spot);

  BeamSpot assumed;  ///< what the tracks and vertices are measured from
  std::vector<KeptTrack> tracks;
  std::vector<float> vertex_z;
};

struct BeamFit {
  BeamSpot spot;    ///< x and y are those of the beam line at z
  BeamSpot errors;  ///< statistical; those of `sigma_x` and `sigma_y` are 0 if too few events left the widths at 0
  std::uint64_t tracks = 0;
  std::uint64_t vertices = 0;

  bool has_widths() const { return errors.sigma_x > 0; }
};

/// How many lumisections count as recent, as in CMS's online fit.
inline constexpr std::size_t kRecentLumisections = 5;
/// A fit needs more tracks than this.
inline constexpr std::size_t kTooFewBeamTracks = 150;

/// Gives nothing if the tracks are too few, or if most do not come from one line.
std::optional<BeamFit> fit_beam_spot(std::span<const std::shared_ptr<const BeamSample>> samples);

/// The mean of fits to different events, weighted by their tracks. There must be at least one.
BeamFit combine(std::span<const BeamFit> fits);

}  // namespace pixeltrack
