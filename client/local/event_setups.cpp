#include "client/local/event_setups.h"

#include "engine/model/results.h"

namespace pixeltrack {

EventSetups::EventSetups(const Catalogue& catalogue, const InputEvents& input, RunTime time) {
  for (const OwnedEvent& event : input.events()) {
    const RunTime own_time = event.own_name ? event.own_name->time : time;
    if (!event.error.empty()) {
      choices_.push_back({nullptr, Status::kInvalid, event.error});
    } else if (auto setup = catalogue.find(0, own_time)) {
      choices_.push_back({std::move(setup)});
    } else {
      choices_.push_back({nullptr, Status::kNoConditions, catalogue.why_not_found(0, own_time)});
    }
  }
}

bool EventSetups::prepare(std::size_t index, Job& job) const {
  const Choice& choice = choices_[index];
  job.setup = choice.setup;
  if (!choice.setup) refuse(job.result, choice.status, choice.cause);
  return choice.setup != nullptr;
}

}  // namespace pixeltrack
