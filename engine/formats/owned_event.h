// An event as the programs keep it in memory, whether it is raw data or hits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/formats/event_name.h"
#include "engine/model/owned_hits.h"
#include "pixeltrack/error.h"
#include "pixeltrack/raw_file.h"

namespace pixeltrack {

struct OwnedEvent {
  /// The view has no beam spot, and asks for no optional product.
  Event view() const {
    Event event = {.fragments = raw.fragments()};
    if (hits) event.hits = hits->view();
    return event;
  }

  std::uint64_t number = 0;  ///< the number that a file of hits gives it, or else its place in the file, from 1
  RawEvent raw = {};
  std::optional<OwnedHits> hits = std::nullopt;
  std::vector<std::uint64_t> hit_ids = {};           ///< TrackML's `hit_id` of each hit; empty for any other input
  std::optional<EventName> own_name = std::nullopt;  ///< only an event of an FRD file has one
  std::string error = {};                            ///< why an event of an FRD file is spoilt; empty if it is not
};

/// For messages, such as "event 2" or "event 2 (run 320822, lumisection 1, number 102)".
inline std::string describe_event(std::uint64_t event, const std::optional<EventName>& own_name) {
  std::string text = "event " + std::to_string(event);
  if (!own_name) return text;
  return text + " (run " + std::to_string(own_name->time.run) + ", lumisection " +
         std::to_string(own_name->time.lumisection) + ", number " + std::to_string(own_name->number) + ")";
}

/// The number that the result tables give an event when a program goes round a file whose numbers rise from `first` to
/// `last`. Pass 0 keeps the file's numbers, and each later pass counts on from the pass before.
inline std::uint64_t number_on_pass(std::uint64_t number, std::uint64_t pass, std::uint64_t first, std::uint64_t last) {
  if (pass == 0) return number;
  if (last - first >= (UINT64_MAX - number) / pass) {
    throw Error("the events' numbers are too large to go round the file again: they would exceed 64 bits.");
  }
  return number + pass * (last - first + 1);
}

}  // namespace pixeltrack
