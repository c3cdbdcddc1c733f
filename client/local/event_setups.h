// The conditions and the preset of each event of pixeltrack-standalone.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "client/local/input_events.h"
#include "engine/catalogue/catalogue.h"
#include "engine/runtime/scheduler.h"

namespace pixeltrack {

/// Chooses them once, so that the timed loop does not. The catalogue's first preset is the one that is used.
class EventSetups {
 public:
  /// `time` is that of the events that have no name of their own.
  EventSetups(const Catalogue& catalogue, const InputEvents& input, RunTime time);

  /// Null for an event that is spoilt, or that no set covers.
  const NamedSetup* of(std::size_t index) const { return choices_[index].setup.get(); }
  /// For `LoopPlan::prepare`.
  bool prepare(std::size_t index, Job& job) const;

 private:
  struct Choice {
    std::shared_ptr<const NamedSetup> setup = nullptr;
    Status status = Status::kOk;
    std::string cause = {};
  };

  std::vector<Choice> choices_;
};

}  // namespace pixeltrack
