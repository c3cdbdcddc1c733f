#include "client/latencies.h"

#include <algorithm>
#include <cmath>

namespace pixeltrack::client {
namespace {

constexpr double kBinRatio = 1.005;
constexpr double kShortestSeconds = 1e-9;

}  // namespace

void Latencies::add(Seconds latency) {
  ++counts_[static_cast<int>(std::ceil(std::log(std::max(latency.count(), kShortestSeconds)) / std::log(kBinRatio)))];
  ++total_;
  max_ = std::max(max_, latency);
}

Latencies::Seconds Latencies::percentile(int percent) const {
  std::uint64_t seen = 0;
  for (const auto& [bin, count] : counts_) {
    seen += count;
    if (seen * 100 >= total_ * percent) return std::min(Seconds(std::pow(kBinRatio, bin)), max_);
  }
  return max_;
}

}  // namespace pixeltrack::client
