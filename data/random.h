// Counter-based random numbers. The distributions are our own, because those of <random> differ between libraries.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace pixeltrack::sim {

using PhiloxBlock = std::array<std::uint32_t, 4>;
using PhiloxKey = std::array<std::uint32_t, 2>;

/// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", SC11).
PhiloxBlock philox(PhiloxBlock counter, PhiloxKey key);

/// One of an event's independent streams of numbers.
///
/// Draw at most once per expression: C++ leaves the order of operands and arguments to the compiler.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint64_t event = 0, std::uint32_t stream = 0)
      : key_{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32)},
        counter_{0, stream, static_cast<std::uint32_t>(event), static_cast<std::uint32_t>(event >> 32)} {}

  std::uint32_t word() {
    if (used_ == block_.size()) {
      block_ = philox(counter_, key_);
      ++counter_[0];
      used_ = 0;
    }
    return block_[used_++];
  }

  /// Never exactly 0 or 1.
  double uniform() { return (word() + 0.5) * 0x1p-32; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  /// From 0 to `count` - 1.
  int below(int count) { return static_cast<int>(count * uniform()); }
  bool chance(double probability) { return uniform() < probability; }
  int sign() { return chance(0.5) ? 1 : -1; }
  double azimuth() { return uniform(-std::numbers::pi, std::numbers::pi); }
  double exponential(double mean) { return -mean * std::log(uniform()); }

  double gaussian(double sigma) {
    const double radius = std::sqrt(exponential(2));
    return sigma * radius * std::cos(azimuth());
  }

  /// A gamma variable with unit scale, so that its mean is `shape`.
  double gamma(int shape) {
    double product = 1;
    for (int i = 0; i < shape; ++i) product *= uniform();
    return -std::log(product);
  }

  /// Takes time in proportion to `mean`.
  int poisson(double mean) {
    double time = 0;
    for (int count = 0;; ++count) {
      time += exponential(1);
      if (time >= mean) return count;
    }
  }

  static constexpr double kLandauMode = -0.22278;

  /// Landau's lambda, drawn as a stable law (Chambers, Mallows and Stuck, JASA 71 (1976) 340).
  double landau() {
    const double angle = std::numbers::pi * uniform();
    const double sine = std::sin(angle);
    return -angle * std::cos(angle) / sine - std::log(exponential(1) * sine / angle);
  }

 private:
  PhiloxKey key_;
  PhiloxBlock counter_;
  PhiloxBlock block_ = {};
  std::size_t used_ = block_.size();
};

}  // namespace pixeltrack::sim
