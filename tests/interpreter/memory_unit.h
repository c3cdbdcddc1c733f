// Runs the instructions that access memory: it checks their addresses, and counts their traffic for the model.
#pragma once

#include <span>
#include <vector>

#include "tests/interpreter/block.h"
#include "tests/interpreter/device_memory.h"
#include "tests/interpreter/model.h"

namespace pixeltrack::ptx {

/// A unit serves one launch, during which no memory may be freed.
class MemoryUnit {
 public:
  MemoryUnit(const Program& program, const DeviceMemory& memory, std::span<std::byte> parameters);

  /// Runs the instruction at `path` in the path's lanes, of which there must be at least one, and returns the modelled
  /// latency. If several lanes write to one address, they take their turns from `first_lane` on. Throws `Fault`.
  Cycles access(Warp& warp, Path path, int first_lane, Counts& counts) {
    return access_(*this, warp, path, first_lane, counts);
  }

 private:
  /// Addresses that an instruction may use, such as an allocation or the shared memory of a block.
  struct Region {
    std::uint64_t start = 0;
    std::uint64_t bytes = 0;
    std::byte* memory = nullptr;
    std::size_t bytes_between_lanes = 0;  ///< 0 except in local memory, of which each lane has its own
    std::uint64_t model_address = 0;
    Space space = Space::kGlobal;
  };

  static Cycles run(MemoryUnit& unit, Warp& warp, Path path, int first_lane, Counts& counts);
  Region find_region(Warp& warp, int at, std::uint64_t address);

  const Program& program_;
  const DeviceMemory& memory_;
  std::span<std::byte> parameters_;
  decltype(&run) access_;
  std::vector<Region> last_allocation_;  ///< by instruction, which nearly always keeps to one allocation
};

}  // namespace pixeltrack::ptx
