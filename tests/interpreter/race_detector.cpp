#include "tests/interpreter/race_detector.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/interpreter/fault.h"
#include "tests/interpreter/lanes.h"

namespace pixeltrack::ptx {
namespace {

[[noreturn, gnu::noinline]] void report_race(std::size_t byte, const char* sort, int earlier_thread, int thread) {
  throw Fault(
      fmt::format("a race at byte {} of shared memory, with no barrier between {} of thread {} and an access "
                  "of thread {}",
                  byte, sort, earlier_thread, thread));
}

}  // namespace

void RaceDetector::start_block(std::size_t shared_bytes, int threads) {
  // The clock starts again long before it would wrap.
  if (now_ > UINT32_MAX / 2) *this = {};
  words_.resize(std::max(words_.size(), (shared_bytes + 3) / 4));
  warp_barrier_.resize(threads);
  pass_block_barrier();
}

void RaceDetector::pass_warp_barrier(int warp, Mask lanes) {
  ++now_;
  for_each_lane(lanes, [&](int lane) { warp_barrier_[warp * kLanes + lane] = now_; });
}

inline bool RaceDetector::is_ordered(const Access& earlier, int thread) const {
  if (earlier.time < block_barrier_ || earlier.thread == thread) return true;
  return earlier.thread / kLanes == thread / kLanes &&
         earlier.time < std::min(warp_barrier_[earlier.thread], warp_barrier_[thread]);
}

inline void RaceDetector::check(const Latest& earlier, const char* sort, const Access& later, std::size_t word) const {
  // `earlier[1]` is no later than `earlier[0]`, so if the first lies before the barrier, both do.
  if (earlier[0].time < block_barrier_) return;
  for (const Access& other : earlier) {
    const unsigned common = other.bytes & later.bytes;
    if (common == 0 || is_ordered(other, later.thread)) continue;
    report_race(4 * word + std::countr_zero(common), sort, other.thread, later.thread);
  }
}

void RaceDetector::access(const Instruction& instruction, int thread, std::size_t offset) {
  const auto bytes = static_cast<std::uint8_t>(((1U << std::min<int>(instruction.bytes, 4)) - 1) << offset % 4);
  const Access current = {now_, static_cast<std::uint16_t>(thread), bytes};
  const bool writes = instruction.kind != Kind::kLoad;
  const bool is_plain = !instruction.is_coherent;
  for (std::size_t index = offset / 4; 4 * index < offset + instruction.bytes; ++index) {
    Word& word = words_[index];
    check(word.plain_writes, "a plain write", current, index);
    if (writes) check(word.plain_reads, "a plain read", current, index);
    if (is_plain) check(word.coherent_writes, "an atomic write", current, index);
    if (is_plain && writes) check(word.coherent_reads, "an atomic read", current, index);

    Latest& latest = is_plain ? (writes ? word.plain_writes : word.plain_reads)
                              : (writes ? word.coherent_writes : word.coherent_reads);
    if (latest[0].thread != thread) latest[1] = latest[0];
    latest[0] = current;
  }
}

}  // namespace pixeltrack::ptx
