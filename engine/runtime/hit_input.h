// The host's part of the front end for hits, which is the same on every back end: checking them, and reporting them.
#pragma once

#include <string>

#include "engine/model/detector.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/physics/space_point.h"
#include "pixeltrack/error.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// The event gets the status `invalid`, with this message.
class InvalidEvent : public Error {
 public:
  using Error::Error;
};

/// The message for an event whose beam spot fails `is_usable`.
std::string rule_for_beam_spots();

/// Throws `InvalidEvent` unless the event's input is of a kind that the detector takes, and its hits are usable. Throws
/// `TooBusy` if the hits are too many.
void check_input(const Event& event, const Detector& detector, bool has_readout, const Limits& limits);

/// Throws `InvalidEvent` if the preset can make tracks that are longer than the caller expects.
void check_products(const Products& wanted, const MethodSettings& settings);

/// One of some checked hits. `beam_spot` is the one that applies to their event.
InputHit row_of(const HitInput& hits, std::size_t row, const BeamSpot& beam_spot);

/// Writes a row for each of some checked hits.
void copy_input_hits(const HitInput& hits, const BeamSpot& beam_spot, InputHit* rows);

/// Fills in the result's counts of modules and hits, and its hits if `lists_hits`.
void report_input_hits(const HitInput& hits, bool lists_hits, const Detector& detector, const BeamSpot& beam_spot,
                       Result& result);

}  // namespace pixeltrack
