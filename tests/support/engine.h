// The reconstruction and simulated events, for tests.
#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/simulator.h"
#include "engine/conditions/conditions.h"
#include "engine/model/settings.h"
#include "engine/runtime/backend.h"
#include "pixeltrack/error.h"
#include "pixeltrack/raw_file.h"

namespace pixeltrack::test {

inline constexpr Products kEverything = {.hits = true, .pixels = true, .rejected_tracks = true, .long_tracks = true};

/// One of the presets in config/, such as "run3".
ReconstructionSettings shipped_preset(const std::string& name);

const Conditions& nominal();

/// An event in the nominal detector.
RawEvent simulate(const sim::SimulationSettings& settings, std::uint64_t event_number = 1);

/// The defaults, on the cpu back end.
Settings cpu_settings();

/// A back end with one worker.
class Engine {
 public:
  explicit Engine(const Conditions& conditions = nominal(), const Settings& settings = cpu_settings());

  Result operator()(const RawEvent& raw, Products products = kEverything) const;
  Result operator()(const HitInput& hits, Products products = kEverything) const {
    return batch(std::array{Event{.fragments = {}, .products = products, .hits = hits}}).front();
  }
  Result operator()(const Event& event) const { return batch({&event, 1}).front(); }
  /// All in one call.
  std::vector<Result> batch(std::span<const Event> events) const;
  Worker& worker() const { return *worker_; }

 private:
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Worker> worker_;
};

/// What an event without hits gives, with the default field.
Result empty_result(const Conditions& conditions = nominal());
/// Likewise for raw data in the nominal detector, all of whose FEDs are silent.
Result result_of_no_fragments();

/// Says where two results first differ. Floats must have the same bits.
testing::AssertionResult identical(const Result& a, const Result& b);

inline auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

}  // namespace pixeltrack::test
