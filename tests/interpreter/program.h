// A kernel in the form in which the interpreter runs it: instructions that each act on the 32 lanes of a warp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/interpreter/parser.h"

namespace pixeltrack::ptx {

inline constexpr int kLanes = 32;

/// One bit for each lane of a warp.
using Mask = std::uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

/// 32 bits for each lane. A register of 64 bits takes two rows, the low one first, and so does a constant. A narrower
/// register may have anything in its upper bits. A predicate is a `Mask` in the first word of a row.
struct alignas(64) Row : std::array<std::uint32_t, kLanes> {};

/// The index of a row among those of a warp.
using Slot = std::uint32_t;
inline constexpr Slot kZeroSlot = 0;     ///< stands for an input that an instruction does not have
inline constexpr Slot kDiscardSlot = 2;  ///< stands for a result that an instruction does not have
inline constexpr Slot kFirstFreeSlot = 4;

// A generic address belongs to the shared or the local space if it lies in that space's window, where no memory of the
// host can be. Shared and local addresses count from the start of their window. The window's first bytes are unused, so
// that null is no valid address.
inline constexpr std::uint64_t kSharedWindow = std::uint64_t{1} << 60;
inline constexpr std::uint64_t kLocalWindow = std::uint64_t{2} << 60;
inline constexpr std::uint64_t kParameterWindow = std::uint64_t{3} << 60;
inline constexpr std::uint64_t kFirstOffset = 1024;

/// Where the lanes of one instruction load or store, in the host's memory.
struct Places {
  std::array<std::byte*, kLanes> of_lane;
  int first_lane;   ///< stores and atomics take their turns from this lane on
  bool is_uniform;  ///< a load from one address, which is given for `first_lane` only
};

struct Instruction;
/// A `Compute` does the work of an opcode on registers, and a `Transfer` that of an opcode on memory.
using Compute = void (*)(const Instruction&, Row* rows, Mask lanes);
using Transfer = void (*)(const Instruction&, Row* rows, Mask lanes, const Places&);

enum class Kind : std::uint8_t {
  kCompute,      ///< each lane by itself
  kCollective,   ///< waits for the lanes that `in[kMembers]` names
  kWarpBarrier,  ///< waits likewise, and orders those lanes' accesses to memory
  kLoad,
  kStore,
  kAtomic,
  kFallThrough,  ///< a jump that stands for no instruction of the PTX
  kBranch,
  kBarrier,
  kExit,
  kTrap,
};

/// What a block's barrier computes from a predicate of each thread.
enum class Reduction : std::uint8_t { kNone, kCount, kAll, kAny };

/// What the model charges for one instruction of PTX.
struct Cost {
  std::uint16_t instructions = 1;  ///< machine instructions
  std::uint16_t cycles = 4;        ///< until the result can be used; for memory, on top of the access
  std::uint16_t passes = 0;        ///< through the L1 cache; for shared memory, for each pass of the access
};

struct Instruction {
  /// The index in `in` of a collective's mask of members. A collective is an opcode that several lanes run together.
  static constexpr int kMembers = 4;

  Compute compute = nullptr;
  Transfer transfer = nullptr;
  std::array<Slot, 5> in = {};  ///< for memory, the address comes first
  std::array<Slot, 4> out = {kDiscardSlot, kDiscardSlot, kDiscardSlot, kDiscardSlot};
  Slot guard = kZeroSlot;       ///< the predicate of `@%p`; with the default flip, every lane runs
  Mask guard_flip = kAllLanes;  ///< it runs in the lanes in which the guard differs from this
  Mask input_flip = 0;          ///< all lanes if the predicate of a vote or a barrier is negated
  Cost cost;
  Kind kind = Kind::kCompute;
  Reduction reduction = Reduction::kNone;

  // For memory.
  Space space = Space::kGeneric;
  std::uint8_t bytes = 0;     ///< of one lane's access
  std::uint8_t elements = 1;  ///< in those bytes
  bool has_wide_address = false;
  bool has_wide_result = false;
  bool is_coherent = false;  ///< atomic, volatile or with a memory order: it may race, and no L1 cache holds it
  std::uint64_t offset = 0;

  // For control, as indices of instructions.
  int target = 0;
  int next = 0;  ///< for the lanes that the guard leaves out, and after a barrier

  int frame = -1;  ///< as in `Statement`
};

/// The registers that say where a thread is. The first four have an x, a y and a z.
enum class Special : std::uint8_t {
  kThread,
  kBlockSize,
  kBlock,
  kGridSize,
  kLane,
  kLanesEqual,
  kLanesBelow,
  kLanesUpTo,
  kLanesAbove,
  kLanesFrom
};

struct Program {
  struct Constant {
    Slot slot;
    std::uint64_t value;
  };
  struct SpecialRegister {
    Slot slot;
    Special which;
    int axis;
  };
  struct Parameter {
    std::size_t offset;
    std::size_t bytes;
  };

  std::string name;  ///< for people
  const Module* module = nullptr;
  /// The code is ordered so that diverged lanes meet again as early as they can, provided that the lanes that are
  /// furthest behind always run first.
  std::vector<Instruction> code;
  Slot slots = kFirstFreeSlot;
  std::vector<Constant> constants;
  std::vector<SpecialRegister> specials;
  std::vector<Parameter> parameters;
  std::size_t parameter_bytes = 0;
  std::size_t shared_bytes = 0;  ///< of a block
  std::size_t local_bytes = 0;   ///< of a thread
  int max_threads = 0;
  int machine_registers = 32;  ///< how many registers ptxas gives a thread
};

}  // namespace pixeltrack::ptx
