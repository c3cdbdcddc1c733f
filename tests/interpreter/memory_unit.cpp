#include "tests/interpreter/memory_unit.h"

#include <fmt/core.h>

#include "tests/interpreter/fault.h"
#include "tests/interpreter/lanes.h"

namespace pixeltrack::ptx {
namespace {

/// Each lane's address, within the space that the lane accesses.
using Addresses = std::array<std::uint64_t, kLanes>;

/// A set of up to 32 numbers, one for each lane.
class SmallSet {
 public:
  int size() const { return size_; }
  std::uint64_t operator[](int place) const { return values_[place]; }

  /// Returns the place of the value.
  int insert(std::uint64_t value) {
    const std::uint64_t bit = std::uint64_t{1} << (value ^ value >> 6) % 64;
    if ((filter_ & bit) != 0) {
      for (int place = size_; place-- > 0;) {
        if (values_[place] == value) return place;
      }
    }
    filter_ |= bit;
    values_[size_] = value;
    return size_++;
  }

 private:
  int size_ = 0;
  std::uint64_t filter_ = 0;  ///< a bit for each value's hash, which spares most searches for a new value
  std::array<std::uint64_t, kLanes> values_;
};

/// Each line of 128 bytes takes a pass through L1. Its sectors of 32 bytes go on to L2, except when a plain load finds
/// them in L1.
Cycles count_global(const Instruction& instruction, Mask lanes, const Addresses& addresses, Block& block,
                    Counts& counts) {
  SmallSet lines;
  std::array<std::uint8_t, kLanes> sectors_of_line = {};
  for_each_lane(
      lanes, [&](int lane) { sectors_of_line[lines.insert(addresses[lane] / 128)] |= 1 << addresses[lane] / 32 % 4; });
  const bool is_cached = instruction.kind == Kind::kLoad && !instruction.is_coherent;
  int misses = 0;
  for (int line = 0; line < lines.size(); ++line) {
    for (unsigned sectors = sectors_of_line[line]; sectors != 0; sectors &= sectors - 1) {
      // 0 marks an empty entry. The factor is 2^64 over the golden ratio, for Fibonacci hashing.
      const std::uint64_t sector = 4 * lines[line] + std::countr_zero(sectors) + 1;
      std::uint64_t& entry = block.l1_sectors[sector * 0x9E3779B97F4A7C15 / (UINT64_MAX / kL1Sectors + 1)];
      misses += is_cached && entry == sector ? 0 : 1;
      if (is_cached) entry = sector;
    }
  }
  counts.l1_passes += lines.size();
  counts.l2_sectors += misses;
  const Cycles latency = (misses > 0 ? kL2Cycles : kL1Cycles) + kCyclesPerPass * lines.size();
  if (instruction.kind != Kind::kAtomic) return latency;
  counts.l2_atomics += std::popcount(lanes);
  return latency + kL2AtomicCycles;
}

/// Each of the 32 banks serves one word in a pass. Lanes can share a word, unless they change it atomically.
Cycles count_shared(const Instruction& instruction, Mask lanes, const Addresses& addresses, Counts& counts) {
  // An aligned access of several words takes neighbouring banks, so it is enough to count the first.
  SmallSet words;
  std::array<std::uint8_t, kLanes> turns_of_bank = {};
  int passes = 0;
  for_each_lane(lanes, [&](int lane) {
    const std::uint64_t word = addresses[lane] / 4;
    const int known = words.size();
    if (instruction.kind == Kind::kAtomic || words.insert(word) == known) {
      passes = std::max<int>(passes, ++turns_of_bank[word % kLanes]);
    }
  });
  passes *= instruction.cost.passes;
  counts.l1_passes += passes;
  return kL1Cycles + kCyclesPerPass * (passes - 1);
}

/// The lanes' local memories are interleaved, so lanes that use the same address share a pass.
Cycles count_local(Mask lanes, const Addresses& addresses, Counts& counts) {
  SmallSet different;
  for_each_lane(lanes, [&](int lane) { different.insert(addresses[lane]); });
  counts.l1_passes += different.size();
  return kL1Cycles;
}

bool is_same_in_all(const Row& row, Mask lanes) {
  const std::uint32_t first = row[std::countr_zero(lanes)];
  std::uint32_t difference = 0;
  for (int lane = 0; lane < kLanes; ++lane) difference |= (row[lane] ^ first) & spread(lanes, lane);
  return difference == 0;
}

[[noreturn, gnu::noinline]] void refuse_access(const char* what, const Instruction& instruction,
                                               std::uint64_t address) {
  throw Fault(fmt::format("{} {} of {} bytes at the address {:#x}", what,
                          instruction.kind == Kind::kLoad    ? "load"
                          : instruction.kind == Kind::kStore ? "store"
                                                             : "atomic",
                          instruction.bytes, address));
}

}  // namespace

MemoryUnit::MemoryUnit(const Program& program, const DeviceMemory& memory, std::span<std::byte> parameters)
    : program_(program),
      memory_(memory),
      parameters_(parameters),
      access_(fastest<&run>()),
      last_allocation_(program.code.size()) {}

/// Finds the region that holds the address. If there is no such region, the result does not hold it, so callers check.
MemoryUnit::Region MemoryUnit::find_region(Warp& warp, int at, std::uint64_t address) {
  const Instruction& instruction = program_.code[at];
  Space space = instruction.space;
  std::uint64_t start = kFirstOffset;
  if (space == Space::kGeneric) {
    const std::uint64_t window = address >> 32 << 32;
    start += window;
    space = window == kSharedWindow      ? Space::kShared
            : window == kLocalWindow     ? Space::kLocal
            : window == kParameterWindow ? Space::kParameter
                                         : Space::kGlobal;
  }
  if (space == Space::kShared) return {start, program_.shared_bytes, warp.block->shared.data(), 0, 0, space};
  if (space == Space::kLocal && instruction.kind != Kind::kAtomic) {
    return {start, program_.local_bytes, warp.local.data(), program_.local_bytes, 0, space};
  }
  if (space == Space::kParameter && instruction.kind == Kind::kLoad) {
    return {start, parameters_.size(), parameters_.data(), 0, 0, space};
  }
  Region& last = last_allocation_[at];
  if (address - last.start >= last.bytes) {
    const DeviceMemory::Allocation* const found = memory_.find(address);
    if (found == nullptr || found->is_pinned) return {};
    last = {found->address(), found->bytes, found->memory.get(), 0, found->model_address, Space::kGlobal};
  }
  return last;
}

Cycles MemoryUnit::run(MemoryUnit& unit, Warp& warp, Path path, int first_lane, Counts& counts) {
  const Instruction& instruction = unit.program_.code[path.at];
  const Row& low = warp.rows[instruction.in[0]];
  const Row& high = warp.rows[instruction.has_wide_address ? instruction.in[0] + 1 : kZeroSlot];
  const std::uint64_t used_bits = instruction.has_wide_address ? UINT64_MAX : UINT32_MAX;
  const auto address_of = [&](int lane) {
    return ((std::uint64_t{high[lane]} << 32 | low[lane]) + instruction.offset) & used_bits;
  };
  const int lowest_lane = std::countr_zero(path.lanes);
  Region region = unit.find_region(warp, path.at, address_of(lowest_lane));

  Places places;
  places.is_uniform = instruction.kind == Kind::kLoad && region.space != Space::kLocal &&
                      is_same_in_all(low, path.lanes) && is_same_in_all(high, path.lanes);
  places.first_lane = places.is_uniform ? lowest_lane : first_lane;

  // With generic addresses, the lanes of one instruction can be in different spaces.
  Addresses addresses;
  Mask global = 0;
  Mask shared = 0;
  Mask local = 0;
  const std::uint64_t bytes = instruction.bytes;
  // Each round resolves the next lanes that lie in `region`, and then finds the region of the first lane that does not.
  for (Mask left = places.is_uniform ? kLaneBit[lowest_lane] : path.lanes; left != 0;) {
    const Mask before = left;
    for (; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      const std::uint64_t offset = address_of(lane) - region.start;
      if (offset >= region.bytes || offset + bytes > region.bytes) break;
      if ((offset & (bytes - 1)) != 0) refuse_access("a misaligned", instruction, address_of(lane));
      places.of_lane[lane] = region.memory + lane * region.bytes_between_lanes + offset;
      addresses[lane] = region.model_address + offset;
    }
    if (left == before) refuse_access("an out-of-bounds", instruction, address_of(std::countr_zero(left)));
    global |= region.space == Space::kGlobal ? before ^ left : 0;
    shared |= region.space == Space::kShared ? before ^ left : 0;
    local |= region.space == Space::kLocal ? before ^ left : 0;
    if (left != 0) region = unit.find_region(warp, path.at, address_of(std::countr_zero(left)));
  }
  RaceDetector& races = warp.block->races;
  for_each_lane(shared, [&](int lane) { races.access(instruction, warp.index * kLanes + lane, addresses[lane]); });
  if (shared != 0 && places.is_uniform) {
    // The detector remembers two readers of a word, so the first lane and the last stand for all.
    races.access(instruction, warp.index * kLanes + std::bit_width(path.lanes) - 1, addresses[lowest_lane]);
  }
  instruction.transfer(instruction, warp.rows.data(), path.lanes, places);

  warp.block->has_written |= instruction.kind != Kind::kLoad;
  Cycles latency = 0;
  if (local != 0) latency = count_local(local, addresses, counts);
  if (shared != 0) latency = count_shared(instruction, shared, addresses, counts);
  if (global != 0) latency = std::max(latency, count_global(instruction, global, addresses, *warp.block, counts));
  return latency;
}

}  // namespace pixeltrack::ptx
