// Refusing events that are too busy, in the same words on every back end.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "engine/model/reconstruction_settings.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

/// In the order in which the reconstruction meets them.
enum class Limit : std::uint8_t {
  kWords,
  kHits,
  kHitTriples,
  kLinkSteps,
  kLinks,
  kFishbonePairs,
  kNtuplets,
  kPickUpCandidates,
  kTrackPairs,
  kVertexPairs
};

/// The message of an event that is over `limit`.
std::string too_busy_message(Limit limit, const Limits& limits);

class TooBusy : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws `TooBusy` if `count` is over the limit.
void check_limit(Limit limit, std::int64_t count, const Limits& limits);

/// Throws `TooBusy` if a reply of `bytes` is over the server's limit.
void check_reply_size(std::int64_t bytes, std::int64_t max_reply_bytes);

/// The same for an event whose n-tuplets have just been counted. If rejected tracks are wanted, each becomes a row of
/// the result, and a few kilobytes of input can make millions. So this refuses the event before the rows take memory.
void check_reply_of_tracks(const Products& wanted, std::int64_t ntuplets, std::int64_t max_reply_bytes);

}  // namespace pixeltrack
