// Keeps a block of memory ready for each stream of a device, with room for a full batch of the usual events.
//
// The size follows the mean need of recent events, and not the batches that happened to form. So neither the sizes of
// batches nor a few large events make a warm device ask its runtime for memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>

#include "engine/device/allocator.h"

namespace pixeltrack {

/// Any thread may call it.
class Reservation {
 public:
  /// Until this many events have run the blocks grow readily. Afterwards the mean need must rise by a quarter.
  static constexpr std::size_t kEventsToWarmUp = 64;

  /// The blocks have room for `events` usual events each, and a margin.
  Reservation(Allocator& allocator, int streams, std::size_t events)
      : allocator_(allocator), streams_(streams), events_(events) {}

  /// Takes note that some ordinary events needed `bytes` together, and enlarges the blocks if that is due.
  void learn(std::size_t bytes, std::size_t events);

  /// True if there are blocks, and `bytes` do not fit in one.
  bool is_too_small_for(std::size_t bytes) const { return block_bytes_ > 0 && bytes > block_bytes_; }

 private:
  Allocator& allocator_;
  const int streams_;
  const std::size_t events_;

  std::mutex mutex_;
  std::size_t events_seen_ = 0;
  double mean_bytes_ = 0;  ///< of an event
  std::atomic<std::size_t> block_bytes_ = 0;
};

}  // namespace pixeltrack
