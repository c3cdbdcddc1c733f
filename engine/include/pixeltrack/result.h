// What comes out of the reconstruction. Lengths are in cm from the beam spot, momenta in GeV, charges in electrons.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "pixeltrack/event.h"

namespace pixeltrack {

/// Later releases may add values to this and the other enumerations.
enum class Status : std::uint8_t {
  kOk,
  kInvalid,  ///< the request makes no sense, such as a beam spot that is not finite
  kTooBusy,  ///< the event exceeds one of the limits in the settings
  kFailed,   ///< no fault of the event's, such as a lack of memory or a device that failed; it may be sent again
  // Only a server gives these, and `Reconstructor::reconstruct_until` the first.
  kExpired,       ///< the event's time ran out, or its work was cancelled
  kNoConditions,  ///< no set of conditions covers the event's run and lumisection
};

enum class FaultType : std::uint8_t {
  kMalformedFragment,  ///< wrong size, or broken headers or trailers; the fragment is dropped, but see `FedError`
  kCrcError,           ///< the fragment is dropped
  kRepeatedFragment,   ///< every fragment of the FED is dropped
  kWrongFedId,         ///< the header disagrees; the fragment is used
  kWrongLength,        ///< the trailer disagrees; the fragment is used
  kErrorWord,          ///< the FED reports an error; here and below, the word is dropped
  kBadAddress,         ///< link or chip number out of range
  kUnconnectedChip,
  kPixelOutsideChip,
  kRepeatedPixel,
};

struct Fault {
  std::uint32_t fed = 0;
  FaultType type = FaultType::kMalformedFragment;
  std::uint32_t count = 0;

  bool operator==(const Fault&) const = default;
};

/// Faults as CMS numbers them, with the link that they came on. docs/monitoring.md lists the types. Type 33 appears
/// only with `reconstruction.cmssw_unpacking`, which uses a fragment whose trailer lacks its marker.
struct FedError {
  std::uint32_t fed = 0;
  std::uint32_t link = 0;      ///< 0 for a fault of the whole fragment
  std::uint32_t cms_type = 0;  ///< from 25 to 40; 25 says that the FED has disabled the link
  std::uint32_t count = 0;

  bool operator==(const FedError&) const = default;
};

struct Counts {
  std::uint32_t modules = 0;  ///< with at least one calibrated pixel
  std::uint32_t words = 0;    ///< payload words of the unpacked fragments, padding included
  std::uint32_t hits = 0;
  std::uint32_t ntuplets = 0;  ///< of any quality
  std::uint32_t tracks = 0;    ///< good ones
  std::uint32_t vertices = 0;
  std::uint32_t errors = 0;  ///< the sum over all faults
  /// Of the LHC's orbit, as the lowest FED that was unpacked gives it. It is 0 if there is no such FED.
  std::uint32_t bunch_crossing = 0;

  bool operator==(const Counts&) const = default;
};

struct Pixel {
  std::uint16_t module = 0;
  std::uint16_t column = 0;
  std::uint8_t row = 0;
  std::uint8_t adc = 0;
  std::uint16_t charge = 0;
  std::int32_t hit = -1;  ///< the hit that its cluster became, or -1 if the cluster has too little charge

  bool operator==(const Pixel&) const = default;
};

struct Hit {
  std::uint16_t module = 0;
  std::int16_t iphi = 0;    ///< azimuth, 65536 to the turn
  std::int16_t size_x = 0;  ///< eighths of a pixel; negative if the cluster touches the module's border
  std::int16_t size_y = 0;
  float x_local = 0;
  float y_local = 0;
  float var_x = 0;
  float var_y = 0;
  float x = 0;
  float y = 0;
  float z = 0;
  std::uint64_t charge = 0;

  bool operator==(const Hit&) const = default;
};

enum class Quality : std::uint8_t { kGood, kDuplicate, kBad };

struct Track {
  static constexpr int kMaxHits = 5;

  // The helix at its closest approach to the beam.
  float phi = 0;
  float tip = 0;  ///< the track passes (tip sin phi, -tip cos phi)
  float q_over_pt = 0;
  float cot_theta = 0;
  float zip = 0;
  std::array<float, 15> covariance = {};  ///< upper triangle, row by row, in the order above
  float chi2 = 0;                         ///< per degree of freedom

  std::array<std::uint32_t, kMaxHits> hits = {};  ///< the first five, from the inside out; 0 beyond `hit_count`
  std::int32_t vertex = -1;                       ///< -1 for none
  std::uint8_t hit_count = 0;                     ///< of `hits`; `Result::hits_of` gives all hits of a longer track
  Quality quality = Quality::kGood;
  bool fitted = false;  ///< false for a rejected n-tuplet without a finite fit; helix and chi2 are then 0
  Grade grade = Grade::kHighPurity;

  // Where `Result::long_hits` has the hits of a track with more than five. Both are 0 for any other track.
  std::uint32_t long_hits_begin = 0;
  std::uint32_t long_hits_end = 0;

  /// From 0 to 1: how likely the preset's classifier finds it that one particle made the track. It is -1 if the preset
  /// has no classifier, or had rejected the track before.
  float score = -1;
  // These two are filled only with `Products::track_details`.
  std::int32_t nearest_vertex = -1;  ///< `vertex`, or else the nearest vertex that suits its zip; -1 for none
  std::uint64_t layers = 0;          ///< bit i is set if it has a hit on layer i

  /// Where the covariance of parameters `row` <= `column` stands.
  static constexpr int covariance_index(int row, int column) { return row * (9 - row) / 2 + column; }
  constexpr float variance(int parameter) const { return covariance[covariance_index(parameter, parameter)]; }
  constexpr int charge() const { return q_over_pt < 0 ? -1 : 1; }
  constexpr float pt() const { return 1.F / __builtin_fabsf(q_over_pt); }
  float eta() const { return static_cast<float>(std::asinh(static_cast<double>(cot_theta))); }

  bool operator==(const Track&) const = default;
};

struct Vertex {
  float z = 0;
  float weight = 0;  ///< 1 / variance of z
  float chi2 = 0;
  std::int32_t ndof = 0;
  float pt2 = 0;  ///< sum of its tracks' squared pT, within the preset's limits for ranking

  bool operator==(const Vertex&) const = default;
};

/// A vertex, fitted in three dimensions to its tracks alone, without the beam line.
struct VertexPosition {
  float x = 0;
  float y = 0;
  float z = 0;
  std::array<float, 6> covariance = {};  ///< upper triangle, row by row
  float chi2 = 0;
  std::int32_t ndof = 0;  ///< twice the tracks that were used, less 3

  bool operator==(const VertexPosition&) const = default;
};

/// A hit on one of a result's tracks. Its last seven fields are those of its `Hit`.
struct TrackHit {
  std::uint32_t hit = 0;          ///< its number, as tracks name it
  std::uint32_t detector_id = 0;  ///< CMS's name for the module; 0 in a detector that has none
  std::uint16_t module = 0;
  std::uint16_t layer = 0;
  float x_local = 0;
  float y_local = 0;
  float var_x = 0;
  float var_y = 0;
  float x = 0;
  float y = 0;
  float z = 0;

  bool operator==(const TrackHit&) const = default;
};

/// Use one result again and again, and it stops allocating. Unless the status is `kOk`, only the message is filled.
struct Result {
  Status status = Status::kOk;
  std::string message;
  Counts counts;
  std::vector<Fault> faults;             ///< by FED, then type
  std::vector<Track> tracks;             ///< by their lists of hits
  std::vector<Vertex> vertices;          ///< by `pt2`, largest first
  std::vector<Hit> hits;                 ///< on request; by module, then by the column and row of their first pixel
  std::vector<Pixel> pixels;             ///< on request; by module, column and row
  std::vector<std::uint32_t> long_hits;  ///< all hits of the tracks that have more than five; read them by `hits_of`
  BeamSpot beam_spot = {};               ///< the one that all positions are measured from
  float field = 0;  ///< GeV/cm, so that pT is this times a track's radius; 0 from a server of release 0.1
  std::vector<std::uint32_t> layer_hits = {};         ///< how many of the hits each layer has
  std::vector<TrackHit> track_hits = {};              ///< on request; by number
  std::vector<VertexPosition> vertex_positions = {};  ///< on request; one for each of `vertices`
  std::vector<FedError> fed_errors = {};              ///< by FED, then link, then type
  /// The FEDs that sent no fragment or an empty one, in ascending order. Only those count that the conditions list and
  /// that the event's regions need. An event of hits has none.
  std::vector<std::uint32_t> silent_feds = {};

  /// All hits of one of this result's tracks, from the inside out. The view lasts as long as the track and the result.
  std::span<const std::uint32_t> hits_of(const Track& track) const {
    if (track.long_hits_end == 0) return {track.hits.data(), track.hit_count};
    return {long_hits.data() + track.long_hits_begin, long_hits.data() + track.long_hits_end};
  }

  bool operator==(const Result&) const = default;
};

}  // namespace pixeltrack
