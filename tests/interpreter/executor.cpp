#include "tests/interpreter/executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "tests/interpreter/decoder.h"
#include "tests/interpreter/fault.h"
#include "tests/interpreter/lanes.h"
#include "tests/interpreter/memory_unit.h"

namespace pixeltrack::ptx {
namespace {

constexpr std::uint64_t kBlocksAtOnce = 6;
/// Blocks start in shuffled runs of neighbours, since neighbours are the likeliest to race.
constexpr std::uint64_t kBlocksInRun = 16;
/// A warp's turn ends after this many branches, and also after each access that may race.
constexpr int kBranchesInTurn = 16;

std::uint64_t volume(const std::array<std::uint32_t, 3>& size) {
  return std::uint64_t{size[0]} * size[1] * size[2];
}

std::array<std::uint32_t, 3> coordinates(std::uint64_t index, const std::array<std::uint32_t, 3>& size) {
  return {static_cast<std::uint32_t>(index % size[0]), static_cast<std::uint32_t>(index / size[0] % size[1]),
          static_cast<std::uint32_t>(index / size[0] / size[1])};
}

/// The state of one launch while it runs.
class Launch {
 public:
  Launch(const Program& program, const Shape& shape, MemoryUnit memory, std::mt19937_64& random)
      : program_(program), shape_(shape), memory_(std::move(memory)), random_(random) {
    profile_.program = &program;
    profile_.threads = static_cast<int>(volume(shape.block));
    profile_.blocks = volume(shape.grid);
    profile_.by_instruction.resize(program.code.size());
    waiting_blocks_.resize(profile_.blocks);
    std::vector<std::uint64_t> runs((profile_.blocks + kBlocksInRun - 1) / kBlocksInRun);
    std::iota(runs.begin(), runs.end(), 0);
    std::shuffle(runs.begin(), runs.end(), random_);
    auto begin = waiting_blocks_.begin();
    for (const std::uint64_t run : runs) {
      const auto end = begin + static_cast<int>(std::min(kBlocksInRun, profile_.blocks - run * kBlocksInRun));
      std::iota(begin, end, run * kBlocksInRun);
      std::shuffle(std::exchange(begin, end), end, random_);
    }
  }

  Profile run(std::vector<Block>& blocks, Cycles watchdog) && {
    blocks.resize(kBlocksAtOnce);
    for (Block& block : std::span(blocks).first(std::min(kBlocksAtOnce, profile_.blocks))) {
      prepare(block);
      start_next(block);
    }
    const auto take_turn_fast = fastest<&take_turn>();
    while (!running_.empty()) {
      // The high half of the random number chooses a warp, and the low half the lane whose stores go first.
      const std::uint64_t dice = random_();
      Warp*& chosen = running_[(dice >> 32) * running_.size() >> 32];
      Warp& warp = *chosen;
      if (warp.last_branch > watchdog) fail("a block that does not end in time", warp, warp.ready.first().at);
      take_turn_fast(*this, warp, static_cast<int>(dice % kLanes));
      if (!warp.ready.empty()) continue;
      chosen = running_.back();
      running_.pop_back();
      if (!warp.at_collective.empty()) {
        fail("a lane that a warp's collective names never reaches it", warp, warp.at_collective.first().at);
      }
      if (--warp.block->running_warps == 0) pass_barrier_or_end(*warp.block);
    }
    return std::move(profile_);
  }

 private:
  [[noreturn, gnu::noinline]] void fail(const std::string& what, const Warp& warp, int at) const {
    const std::array<std::uint32_t, 3>& block = warp.block->index;
    throw Fault(fmt::format("{}, by warp {} of block ({}, {}, {}){}", what, warp.index, block[0], block[1], block[2],
                            describe_place(program_, program_.code[at].frame)));
  }

  /// Sets what is the same for all blocks of the launch.
  void prepare(Block& block) const {
    block.warps.resize((profile_.threads + kLanes - 1) / kLanes);
    for (int index = 0; Warp & warp : block.warps) {
      warp.block = &block;
      warp.index = index++;
      warp.ready = warp.at_collective = warp.at_barrier = {};
      if (warp.rows.size() < program_.slots) warp.rows.resize(program_.slots);
      for (const auto [slot, value] : program_.constants) {
        warp.rows[slot].fill(static_cast<std::uint32_t>(value));
        warp.rows[slot + 1].fill(value >> 32);
      }
      for (const Program::SpecialRegister& special : program_.specials) {
        for (int lane = 0; lane < kLanes; ++lane) warp.rows[special.slot][lane] = value_of(special, warp, lane);
      }
    }
  }

  std::uint32_t value_of(const Program::SpecialRegister& special, const Warp& warp, int lane) const {
    const Mask below = kLaneBit[lane] - 1;
    switch (special.which) {
      case Special::kThread:
        return coordinates(warp.index * kLanes + lane, shape_.block)[special.axis];
      case Special::kBlockSize:
        return shape_.block[special.axis];
      case Special::kBlock:
        return warp.block->index[special.axis];
      case Special::kGridSize:
        return shape_.grid[special.axis];
      case Special::kLane:
        return lane;
      case Special::kLanesEqual:
        return kLaneBit[lane];
      case Special::kLanesBelow:
        return below;
      case Special::kLanesUpTo:
        return below | kLaneBit[lane];
      case Special::kLanesAbove:
        return ~(below | kLaneBit[lane]);
      case Special::kLanesFrom:
        return ~below;
    }
    return 0;
  }

  Mask lanes_of(const Warp& warp) const {
    return kAllLanes >> std::max(0, (warp.index + 1) * kLanes - profile_.threads);
  }

  void start_next(Block& block) {
    block.index = coordinates(waiting_blocks_.back(), shape_.grid);
    waiting_blocks_.pop_back();
    block.shared.assign(program_.shared_bytes, kJunkByte);
    block.races.start_block(program_.shared_bytes, profile_.threads);
    block.l1_sectors.assign(kL1Sectors, 0);
    block.has_written = false;
    for (Warp& warp : block.warps) {
      for (const Program::SpecialRegister& special : program_.specials) {
        if (special.which == Special::kBlock) warp.rows[special.slot].fill(value_of(special, warp, 0));
      }
      warp.local.assign(kLanes * program_.local_bytes, kJunkByte);
      warp.alive = lanes_of(warp);
      warp.ready_at.assign(program_.slots, 0);
    }
    resume(block, 0, 0);
  }

  void resume(Block& block, int at, Cycles time) {
    block.running_warps = static_cast<int>(block.warps.size());
    for (Warp& warp : block.warps) {
      warp.ready.add({at, warp.alive});
      warp.last_branch = warp.issued = time;
      running_.push_back(&warp);
    }
  }

  /// Called when no warp of the block can go on: the block then passes its barrier, or has ended.
  void pass_barrier_or_end(Block& block) {
    Cycles time = 0;
    for (const Warp& warp : block.warps) time = std::max(time, warp.last_branch);
    const auto waiting = std::ranges::find_if(block.warps, [](const Warp& warp) { return !warp.at_barrier.empty(); });
    if (waiting != block.warps.end()) return pass_barrier(block, waiting->at_barrier.first().at, time + kBarrierCycles);
    profile_.block_cycles += time;
    profile_.longest_block_cycles = std::max(profile_.longest_block_cycles, time);
    profile_.idle_blocks += block.has_written ? 0 : 1;
    if (!waiting_blocks_.empty()) start_next(block);
  }

  void pass_barrier(Block& block, int at, Cycles time) {
    const Instruction& barrier = program_.code[at];
    int yes = 0;
    for (Warp& warp : block.warps) {
      if (warp.alive != lanes_of(warp)) fail("a barrier that some threads never reach, as they have exited", warp, at);
      const Path path = warp.at_barrier.take_first();
      if (path.at != at || path.lanes != warp.alive) fail("threads wait at different barriers", warp, path.at);
      yes += std::popcount((warp.rows[barrier.in[0]][0] ^ barrier.input_flip) & warp.alive);
    }
    const bool holds = barrier.reduction == Reduction::kAll ? yes == profile_.threads : yes > 0;
    for (Warp& warp : block.warps) {
      warp.rows[barrier.out[0]].fill(barrier.reduction == Reduction::kCount ? yes : holds ? kAllLanes : 0);
    }
    block.races.pass_block_barrier();
    resume(block, barrier.next, time);
  }

  /// Whether all lanes that the collective names are there, or have exited.
  static bool is_complete(const Instruction& collective, const Warp& warp, Path path, Mask lanes) {
    const Row& members = warp.rows[collective.in[Instruction::kMembers]];
    Mask named = 0;
    Mask unnamed = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      named |= members[lane] & spread(lanes, lane);
      unnamed |= ~members[lane] & kLaneBit[lane];
    }
    if ((unnamed & lanes) != 0) throw Fault("a lane runs a warp's collective whose mask leaves it out");
    return (named & warp.alive & ~path.lanes) == 0;
  }

  static void take_turn(Launch& launch, Warp& warp, int first_lane) {
    Path path = warp.ready.take_first();
    try {
      launch.run_paths(warp, path, first_lane);
    } catch (const Fault& fault) {
      launch.fail(fault.what(), warp, path.at);
    }
    warp.ready.add(path);
  }

  /// Runs `path`, and after each branch the warp's lanes that are furthest behind, until the turn ends.
  void run_paths(Warp& warp, Path& path, int first_lane) {
    const Instruction* const code = program_.code.data();
    Counts* const all_counts = profile_.by_instruction.data();
    Row* const rows = warp.rows.data();
    Cycles* const ready_at = warp.ready_at.data();
    for (int branches = 0; branches < kBranchesInTurn;) {
      const Instruction& instruction = code[path.at];
      const Mask lanes = path.lanes & (rows[instruction.guard][0] ^ instruction.guard_flip);
      const bool is_collective = instruction.kind == Kind::kCollective || instruction.kind == Kind::kWarpBarrier;
      if (is_collective && !is_complete(instruction, warp, path, lanes)) return wait_for_lanes(warp, path);

      Counts& counts = all_counts[path.at];
      counts.instructions += instruction.cost.instructions;
      counts.lanes += instruction.cost.instructions * std::popcount(path.lanes);
      const Cycles start = std::max({warp.last_branch, ready_at[instruction.guard], ready_at[instruction.in[0]],
                                     ready_at[instruction.in[1]], ready_at[instruction.in[2]],
                                     ready_at[instruction.in[3]], ready_at[instruction.in[4]]});

      if (instruction.kind == Kind::kCompute || is_collective) {
        instruction.compute(instruction, rows, lanes);
        if (is_collective) counts.l1_passes += instruction.cost.passes;
        if (instruction.kind == Kind::kWarpBarrier) warp.block->races.pass_warp_barrier(warp.index, lanes);
        warp.issued += instruction.cost.instructions;
        ready_at[instruction.out[0]] = ready_at[instruction.out[1]] = start + instruction.cost.cycles;
        ++path.at;
      } else if (instruction.transfer != nullptr) {
        const Cycles latency = lanes == 0 ? 0 : memory_.access(warp, {path.at, lanes}, first_lane, counts);
        warp.issued += instruction.cost.instructions;
        if (instruction.kind == Kind::kStore) warp.issued = std::max(warp.issued, start);
        for (const Slot result : instruction.out) ready_at[result] = start + latency;
        ++path.at;
        if (instruction.is_coherent) return;
      } else if (instruction.kind == Kind::kTrap) {
        if (lanes != 0) throw Fault("a trap");
        ++path.at;
      } else {
        if (instruction.kind != Kind::kFallThrough) warp.issued = std::max(warp.issued, start) + kBranchCycles;
        warp.last_branch = warp.issued;
        transfer_control(instruction, warp, path, lanes);
        path = warp.ready.empty() ? Path() : warp.ready.take_first();
        if (path.lanes == 0) return;
        ++branches;
      }
    }
  }

  static void transfer_control(const Instruction& instruction, Warp& warp, Path path, Mask lanes) {
    warp.ready.add({instruction.next, path.lanes & ~lanes});
    if (instruction.kind == Kind::kBarrier) {
      warp.at_barrier.add({path.at, lanes});
    } else if (instruction.kind == Kind::kExit) {
      warp.alive &= ~lanes;
      // A collective does not wait for lanes that have exited.
      warp.at_collective.move_to(warp.ready);
    } else {
      warp.ready.add({instruction.target, lanes});
    }
  }

  /// Sets the path aside. If other lanes wait at the same collective, they all try it again together.
  static void wait_for_lanes(Warp& warp, Path& path) {
    Paths elsewhere;
    const Mask arrived = path.lanes;
    while (!warp.at_collective.empty()) {
      const Path other = warp.at_collective.take_first();
      if (other.at == path.at) {
        path.lanes |= other.lanes;
      } else {
        elsewhere.add(other);
      }
    }
    warp.at_collective = elsewhere;
    if (path.lanes == arrived) warp.at_collective.add(std::exchange(path, {}));
  }

  const Program& program_;
  Shape shape_;
  MemoryUnit memory_;
  std::mt19937_64& random_;
  Profile profile_;
  std::vector<std::uint64_t> waiting_blocks_;
  std::vector<Warp*> running_;
};

}  // namespace

bool can_launch(const Program& program, const Shape& shape) {
  constexpr std::size_t kMostStaticSharedBytes = 48 * 1024;
  const std::uint64_t threads = volume(shape.block);
  return threads > 0 && threads <= static_cast<std::uint64_t>(program.max_threads) && shape.block[2] <= 64 &&
         volume(shape.grid) > 0 && shape.grid[0] <= INT32_MAX && shape.grid[1] <= UINT16_MAX &&
         shape.grid[2] <= UINT16_MAX && program.shared_bytes <= kMostStaticSharedBytes;
}

Profile Executor::run(const Program& program, const Shape& shape, std::span<std::byte> parameters) {
  return Launch(program, shape, MemoryUnit(program, memory_, parameters), random_).run(blocks_, watchdog_);
}

}  // namespace pixeltrack::ptx
