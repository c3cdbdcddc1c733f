#include "tests/interpreter/model.h"

namespace pixeltrack::ptx {
namespace {

// The assumed rates.
constexpr double kMultiprocessors = 132;
constexpr double kCyclesPerSecond = 1.75e9;
constexpr double kInstructionsPerCycle = 0.7 * 4;  // 70 % of a multiprocessor's peak
constexpr double kL2SectorsPerSecond = 75e9;
constexpr double kL2AtomicsPerSecond = 35e9;

// What a multiprocessor has room for.
constexpr int kMostBlocks = 32;
constexpr int kMostThreads = 2048;
constexpr int kRegisters = 65536;
constexpr int kSharedBytes = 228 * 1024;
constexpr int kReservedSharedBytes = 1024;  // for each block

int round_up(int value, int step) {
  return (value + step - 1) / step * step;
}

}  // namespace

Cost cost_of(const std::string& opcode) {
  const auto is_one_of = [&](std::initializer_list<const char*> starts) {
    return std::ranges::any_of(starts, [&](const char* start) { return opcode.starts_with(start); });
  };
  // ptxas folds these into the instructions that use their results.
  if (is_one_of({"mov.", "cvta.", "cvt.u", "abs.f32", "neg.f32", "ld.param."})) return {.instructions = 0, .cycles = 0};
  if (is_one_of({"ld.", "st."})) return {.cycles = 0, .passes = 1};
  if (is_one_of({"atom.", "red."})) {
    // On 64 bits, shared memory has only atomic swaps, so any other atomic becomes a load and a swap.
    const bool swaps = opcode.find(".cas") != std::string::npos || opcode.find(".exch") != std::string::npos;
    return {.cycles = 0, .passes = static_cast<std::uint16_t>(opcode.ends_with("64") && !swaps ? 2 : 1)};
  }
  // These become short routines.
  if (is_one_of({"div.rn.f32", "rcp.rn.f32", "sqrt.rn.f32"})) return {.instructions = 10, .cycles = 55};
  if (is_one_of({"div.", "rem."})) return opcode.ends_with("64") ? Cost{80, 400} : Cost{22, 120};
  // Lanes exchange values through the crossbar of shared memory.
  if (is_one_of({"shfl.", "redux."})) return {.cycles = kL1Cycles, .passes = 1};
  if (is_one_of({"match."})) return {.instructions = 8, .cycles = 2 * kL1Cycles};
  if (is_one_of({"vote."})) return {.cycles = 12};
  return {};
}

Counts& Counts::operator+=(const Counts& other) {
  instructions += other.instructions;
  lanes += other.lanes;
  l1_passes += other.l1_passes;
  l2_sectors += other.l2_sectors;
  l2_atomics += other.l2_atomics;
  return *this;
}

Counts Profile::total() const {
  Counts sum;
  for (const Counts& counts : by_instruction) sum += counts;
  return sum;
}

int resident_blocks(const Profile& profile) {
  const int threads = round_up(profile.threads, kLanes);
  const int registers = round_up(profile.program->machine_registers, 8) * threads;
  const int shared_bytes = static_cast<int>(profile.program->shared_bytes) + kReservedSharedBytes;
  return std::min({kMostBlocks, kMostThreads / threads, kRegisters / registers, kSharedBytes / shared_bytes});
}

ModelledTime model_time(const Profile& profile) {
  constexpr double kAllCyclesPerSecond = kMultiprocessors * kCyclesPerSecond;
  const Counts counts = profile.total();
  const auto per = [](std::uint64_t count, double rate) { return static_cast<double>(count) / rate; };
  return {.issue = per(counts.instructions, kInstructionsPerCycle * kAllCyclesPerSecond),
          .l1 = per(counts.l1_passes, kAllCyclesPerSecond),
          .l2 = std::max(per(counts.l2_sectors, kL2SectorsPerSecond), per(counts.l2_atomics, kL2AtomicsPerSecond)),
          .latency = per(profile.block_cycles, resident_blocks(profile) * kAllCyclesPerSecond),
          .longest_block = per(profile.longest_block_cycles, kCyclesPerSecond)};
}

}  // namespace pixeltrack::ptx
