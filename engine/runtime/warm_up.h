// A built-in event that passes through every stage, up to a vertex.
#pragma once

#include <memory>

#include "engine/runtime/backend.h"

namespace pixeltrack {

/// It brings a toy detector and the default settings, so no conditions or cuts of the user's can stop it early.
class WarmUp {
 public:
  explicit WarmUp(const Backend& backend);

  /// `worker` must belong to the constructor's back end. Throws `Error` if the event fails.
  Result run(Worker& worker) const;

 private:
  std::shared_ptr<const Prepared> toy_;
};

}  // namespace pixeltrack
