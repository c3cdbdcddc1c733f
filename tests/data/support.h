// What the simulator's tests share.
#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "backends/registry.h"
#include "data/nominal_detector.h"
#include "pixeltrack/error.h"
#include "pixeltrack/raw_file.h"

namespace pixeltrack::test {

inline const Conditions& nominal() {
  static const Conditions conditions = sim::nominal_conditions();
  return conditions;
}

/// The cpu back end with its default settings, asked for hits and pixels.
class Engine {
 public:
  explicit Engine(const Conditions& conditions) {
    Settings settings;
    settings.runtime.backend = "cpu";
    backend_ = make_backend(conditions, settings);
    worker_ = backend_->make_worker();
  }

  Result operator()(const RawEvent& raw) const {
    const Event event{.fragments = raw.fragments(), .products = {.hits = true, .pixels = true}};
    Result result;
    const Work work{&event, &result};
    worker_->reconstruct({&work, 1});
    if (result.status != Status::kOk) throw Error(result.message);
    return result;
  }

 private:
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Worker> worker_;
};

inline auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

}  // namespace pixeltrack::test
