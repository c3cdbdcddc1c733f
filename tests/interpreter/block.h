// The state of a block of threads while it runs.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/interpreter/program.h"
#include "tests/interpreter/race_detector.h"

namespace pixeltrack::ptx {

using Cycles = std::uint64_t;

/// Some lanes of a warp that are at the same instruction.
struct Path {
  int at = 0;  ///< an index into `Program::code`
  Mask lanes = 0;
};

/// A set of paths, each at a different instruction.
class Paths {
 public:
  bool empty() const { return size_ == 0; }
  /// The path that is furthest behind.
  const Path& first() const { return paths_[size_ - 1]; }
  Path take_first() { return paths_[--size_]; }

  /// Adds a path. If another path is at the same instruction, the two become one.
  void add(Path path) {
    if (path.lanes == 0) return;
    int place = size_;
    while (place > 0 && paths_[place - 1].at < path.at) --place;
    if (place > 0 && paths_[place - 1].at == path.at) {
      paths_[place - 1].lanes |= path.lanes;
      return;
    }
    for (int i = size_++; i > place; --i) paths_[i] = paths_[i - 1];
    paths_[place] = path;
  }

  void move_to(Paths& other) {
    while (!empty()) other.add(take_first());
  }

 private:
  int size_ = 0;
  std::array<Path, kLanes> paths_;  ///< the furthest ahead comes first
};

struct Block;

/// 32 threads, or *lanes*, that run one instruction at a time. After a branch they may be on different paths.
struct Warp {
  Block* block = nullptr;
  int index = 0;                 ///< in the block
  std::vector<Row> rows;         ///< the registers and constants, by slot
  std::vector<std::byte> local;  ///< lane after lane

  Mask alive = 0;       ///< the lanes that have not exited
  Paths ready;          ///< able to run
  Paths at_collective;  ///< waiting for other lanes of the warp
  Paths at_barrier;     ///< waiting for the whole block

  // The model's clock for this warp. The instructions between two branches overlap, as far as their inputs allow.
  Cycles last_branch = 0;
  Cycles issued = 0;
  std::vector<Cycles> ready_at;  ///< for each slot, when its value will have been computed
};

struct Block {
  std::array<std::uint32_t, 3> index = {};
  std::vector<Warp> warps;
  int running_warps = 0;
  std::vector<std::byte> shared;
  RaceDetector races;

  // For the model.
  std::vector<std::uint64_t> l1_sectors;  ///< a direct-mapped cache
  bool has_written = false;
};

}  // namespace pixeltrack::ptx
