// The events that pixeltrack-standalone works on, from whichever file its flags name.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "client/local/standalone.h"
#include "engine/formats/owned_event.h"

namespace pixeltrack {

class InputEvents {
 public:
  /// Reads the first `most` events into memory. Throws `Error`, also if the file has none. `settings` are those of
  /// `narrow_settings`.
  InputEvents(const StandaloneOptions& options, const Settings& settings, std::uint64_t most);
  InputEvents(const InputEvents&) = delete;
  InputEvents& operator=(const InputEvents&) = delete;
  ~InputEvents() = default;

  std::span<const OwnedEvent> events() const { return events_; }
  std::span<const Event> views() const { return views_; }

  /// The number by which users know an event. `place` counts from 1, and goes on as a run goes round the file.
  std::uint64_t number_at(std::uint64_t place) const;

 private:
  std::vector<OwnedEvent> events_;
  std::vector<Event> views_;
};

}  // namespace pixeltrack
