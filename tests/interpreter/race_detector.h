// Finds data races in the shared memory of a block, whatever order its warps happen to run in.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/interpreter/program.h"

namespace pixeltrack::ptx {

/// Two accesses race if different threads make them to the same byte, at least one writes, at least one is not coherent
/// (see `Instruction`), and no barrier of the block or of their warp lies between them. Only the latest few accesses to
/// each word are remembered, so a race can be missed.
class RaceDetector {
 public:
  void start_block(std::size_t shared_bytes, int threads);
  void pass_block_barrier() { block_barrier_ = ++now_; }
  void pass_warp_barrier(int warp, Mask lanes);

  /// `offset` counts from the start of the shared memory. Throws `Fault`.
  void access(const Instruction& instruction, int thread, std::size_t offset);

 private:
  struct Access {
    std::uint32_t time = 0;
    std::uint16_t thread = 0;
    std::uint8_t bytes = 0;  ///< a bit for each byte of the word
  };

  /// The latest accesses of one sort by two different threads. Whichever thread comes next, at least one of the two is
  /// another thread's.
  using Latest = std::array<Access, 2>;

  /// The history of one word. Each sort of access is kept apart, so that an atomic does not hide the plain store before
  /// it.
  struct alignas(64) Word {
    Latest plain_reads;
    Latest plain_writes;
    Latest coherent_reads;
    Latest coherent_writes;
  };

  /// Whether `earlier` is `thread`'s own access, or a barrier lies between it and what `thread` does now.
  bool is_ordered(const Access& earlier, int thread) const;
  void check(const Latest& earlier, const char* sort, const Access& later, std::size_t word) const;

  std::uint32_t now_ = 0;                    ///< counts barriers, across blocks too, so that `words_` is seldom cleared
  std::uint32_t block_barrier_ = 0;          ///< the time of the block's last barrier
  std::vector<std::uint32_t> warp_barrier_;  ///< by thread: the time of its last barrier within its warp
  std::vector<Word> words_;
};

}  // namespace pixeltrack::ptx
