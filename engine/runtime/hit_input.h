// The host's part of the front end for hits, which is the same on every back end: checking them, and reporting them.
#pragma once

#include <stdexcept>

#include "engine/model/detector.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/physics/space_point.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// The event gets the status `invalid`, with this message.
class InvalidEvent : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws `InvalidEvent` unless the event's input is of a kind that the detector takes, and its hits are usable. Throws
/// `TooBusy` if the hits are too many.
void check_input(const Event& event, const Detector& detector, bool has_readout, const Limits& limits);

/// Throws `InvalidEvent` if the preset can make tracks that are longer than the caller expects.
void check_products(const Products& wanted, const MethodSettings& settings);

/// Writes a row for each of some checked hits. `beam_spot` is the one that applies to their event.
void copy_input_hits(const HitInput& hits, const BeamSpot& beam_spot, InputHit* rows);

/// Fills in the result's counts of modules and hits, and its hits if `event` asks for those.
void report_input_hits(const Event& event, const Detector& detector, const BeamSpot& beam_spot, Result& result);

}  // namespace pixeltrack
