// Percentiles of latency, in the same memory however long the replay.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>

namespace pixeltrack::client {

class Latencies {
 public:
  using Seconds = std::chrono::duration<double>;

  void add(Seconds latency);

  /// The latency that `percent` % of the events do not exceed: at most 0.5 % too high, and exact for 100.
  Seconds percentile(int percent) const;

 private:
  std::map<int, std::uint64_t> counts_;  ///< by the logarithm of the latency, rounded up
  std::uint64_t total_ = 0;
  Seconds max_ = {};
};

}  // namespace pixeltrack::client
