// Refusing events that are too busy, in the same words on every back end.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "engine/model/reconstruction_settings.h"

namespace pixeltrack {

/// In the order in which the reconstruction meets them.
enum class Limit : std::uint8_t { kWords, kHits, kHitTriples, kLinks, kNtuplets };

/// The message of an event that is over `limit`.
std::string too_busy_message(Limit limit, const Limits& limits);

class TooBusy : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws `TooBusy` if `count` is over the limit.
void check_limit(Limit limit, std::int64_t count, const Limits& limits);

}  // namespace pixeltrack
