#include "engine/device/reservation.h"

#include <algorithm>

namespace pixeltrack {
namespace {

/// The mean is a moving average over about this many events.
constexpr std::size_t kEventsRemembered = 256;

// Sizes of a block, in units of a full batch's mean need: that of a new block, and those below which it is replaced.
constexpr double kNewMargin = 1.5;
constexpr double kLeastMarginWhenCold = 1.35;
constexpr double kLeastMarginWhenWarm = kLeastMarginWhenCold / 1.25;

/// The rest of the cache is for events that need more than a whole block.
constexpr double kShareOfCache = 0.75;

}  // namespace

void Reservation::learn(std::size_t bytes, std::size_t events) {
  const std::lock_guard lock(mutex_);
  const double least_margin = events_seen_ < kEventsToWarmUp ? kLeastMarginWhenCold : kLeastMarginWhenWarm;
  events_seen_ += events;
  const auto weight = static_cast<double>(std::max(events, std::min(events_seen_, kEventsRemembered)));
  mean_bytes_ += (static_cast<double>(bytes) - static_cast<double>(events) * mean_bytes_) / weight;

  const double most = kShareOfCache * static_cast<double>(allocator_.cache_bytes()) / streams_;
  const auto size_with = [&](double margin) {
    return static_cast<std::size_t>(std::min(margin * static_cast<double>(events_) * mean_bytes_, most));
  };
  // Blocks that cannot hold one event are of no use.
  if (most < mean_bytes_ || block_bytes_ >= size_with(least_margin)) return;
  allocator_.reserve(size_with(kNewMargin), streams_);
  block_bytes_ = size_with(kNewMargin);
}

}  // namespace pixeltrack
