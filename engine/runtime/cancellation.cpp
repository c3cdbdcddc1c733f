#include "engine/runtime/cancellation.h"

#include "engine/model/results.h"

namespace pixeltrack {

void refuse_as_cancelled(Result& result) {
  refuse(result, Status::kExpired, "its work was stopped, as it was cancelled or its time ran out");
}

void Checkpoints::ask() {
  steps_left_ = kStepsBetweenQuestions;
  if (cancellation_ != nullptr && cancellation_->is_due()) throw Cancelled();
}

}  // namespace pixeltrack
