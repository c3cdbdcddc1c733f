// Times the stages of a batch by the device's own clock, without waiting between them.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/device/device.h"
#include "engine/runtime/stage_times.h"

namespace pixeltrack {

/// Does nothing unless timing is enabled. An idle queue reaches a marker at once, so it times the host's stages too.
class QueueStopwatch {
 public:
  QueueStopwatch(StageTimes& times, Queue& queue) : times_(times), queue_(queue) {}

  void start() {
    if (times_.enabled()) markers_.push_back(queue_.mark_time());
  }

  /// Gives the time since the last lap to a stage, whose name must be a literal.
  void lap(std::string_view stage) {
    if (markers_.empty()) return;
    markers_.push_back(queue_.mark_time());
    laps_.push_back({stage});
  }

  /// Waits for the last lap, and adds all laps to the back end's stage times.
  void stop() {
    if (markers_.empty()) return;
    for (std::size_t i = 0; i < laps_.size(); ++i) laps_[i].seconds = markers_[i + 1]->seconds_since(*markers_[i]);
    times_.add(laps_);
  }

 private:
  StageTimes& times_;
  Queue& queue_;
  std::vector<std::unique_ptr<TimedMarker>> markers_;
  std::vector<StageTime> laps_;
};

}  // namespace pixeltrack
