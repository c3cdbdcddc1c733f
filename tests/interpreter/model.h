// A model of the time that a launch would take on an H100: counts from the interpreter, times assumed rates. No card
// has calibrated it. docs/gpu-model.md says what it leaves out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/interpreter/program.h"

namespace pixeltrack::ptx {

// The assumed latencies, in cycles.
inline constexpr int kL1Cycles = 30;  ///< also of shared and local memory
inline constexpr int kL2Cycles = 270;
inline constexpr int kCyclesPerPass = 2;
inline constexpr int kL2AtomicCycles = 60;  ///< on top of the way to L2
inline constexpr int kBranchCycles = 8;
inline constexpr int kBarrierCycles = 20;

/// How many sectors of 32 bytes the L1 cache holds for one block.
inline constexpr int kL1Sectors = 2048;

Cost cost_of(const std::string& opcode);

struct Counts {
  std::uint64_t instructions = 0;  ///< machine instructions, counted once for a whole warp
  std::uint64_t lanes = 0;         ///< active lanes, summed over those instructions
  std::uint64_t l1_passes = 0;     ///< one for each line of 128 bytes, or for each turn at the banks of shared memory
  std::uint64_t l2_sectors = 0;
  std::uint64_t l2_atomics = 0;

  Counts& operator+=(const Counts& other);
};

/// What one launch did.
struct Profile {
  Counts total() const;

  const Program* program = nullptr;
  int threads = 0;  ///< in a block
  std::uint64_t blocks = 0;
  std::uint64_t idle_blocks = 0;   ///< blocks that wrote nothing
  std::uint64_t block_cycles = 0;  ///< summed over the blocks, each as if it had a multiprocessor to itself
  std::uint64_t longest_block_cycles = 0;
  std::vector<Counts> by_instruction;
};

/// In seconds. Each of the first four is what a launch would take if nothing else limited it.
struct ModelledTime {
  /// What the launch adds to the time of a device that other streams keep busy.
  double busy() const { return std::max({issue, l1, l2, latency}); }
  /// What it takes from start to end, on a device of its own.
  double alone() const { return std::max(busy(), longest_block); }

  double issue = 0;
  double l1 = 0;
  double l2 = 0;
  double latency = 0;
  double longest_block = 0;
};

/// How many of the launch's blocks a multiprocessor holds at once.
int resident_blocks(const Profile& profile);

ModelledTime model_time(const Profile& profile);

}  // namespace pixeltrack::ptx
