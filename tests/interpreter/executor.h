// Runs a kernel on the calling thread: a few blocks at once, whose warps take short turns in a random order.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "tests/interpreter/block.h"
#include "tests/interpreter/device_memory.h"
#include "tests/interpreter/model.h"

namespace pixeltrack::ptx {

struct Shape {
  std::array<std::uint32_t, 3> grid = {1, 1, 1};
  std::array<std::uint32_t, 3> block = {1, 1, 1};
};

/// Whether CUDA would start the program with this shape.
bool can_launch(const Program& program, const Shape& shape);

class Executor {
 public:
  /// The seed decides the order of blocks, of warps and of the lanes' stores.
  Executor(const DeviceMemory& memory, std::uint64_t seed) : memory_(memory), random_(seed) {}

  /// From now on, a block that takes longer than this in the model is a fault. At first there is no limit.
  void set_watchdog(Cycles longest_block) { watchdog_ = longest_block; }

  /// `parameters` are laid out as the program says. Throws a `Fault` that names the kernel and its line.
  Profile run(const Program& program, const Shape& shape, std::span<std::byte> parameters);

 private:
  const DeviceMemory& memory_;
  std::mt19937_64 random_;
  Cycles watchdog_ = UINT64_MAX;
  std::vector<Block> blocks_;  ///< kept from launch to launch for the sake of their memory
};

}  // namespace pixeltrack::ptx
