// What the host says to start a kernel.
#pragma once

#include <cstdint>

#include "engine/kernels/batch.h"

namespace pixeltrack::kernels {

/// A positive number with its reciprocal, since a GPU needs about 20 instructions to divide integers.
class Divisor {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for the number.
  Divisor(int value = 1) : value_(value), reciprocal_((std::uint64_t{1} << kBits) / value + 1) {}

  PIXELTRACK_HD int value() const { return value_; }
  /// Exact if the quotient is below 2^23 and the product of both numbers is below 2^40.
  PIXELTRACK_HD int divide(int dividend) const {
    return static_cast<int>(static_cast<std::uint32_t>(dividend) * reciprocal_ >> kBits);
  }

 private:
  static constexpr int kBits = 40;

  int value_;
  std::uint64_t reciprocal_;
};

struct Launch {
  int kernel = 0;  ///< its place in `Pipeline`
  Divisor teams_per_event = 1;
  int team_size = 0;  ///< a wish: kernels give the same result with any size
  Batch batch = {};

  PIXELTRACK_HD int teams() const { return teams_per_event.value() * batch.events.size; }
};

}  // namespace pixeltrack::kernels
