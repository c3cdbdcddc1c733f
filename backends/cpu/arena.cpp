#include "backends/cpu/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

#include "engine/model/cold_memory.h"

// Debian's clang has this header only together with the sanitizers' runtimes.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (static_cast<void>(start), static_cast<void>(bytes))
#define ASAN_UNPOISON_MEMORY_REGION ASAN_POISON_MEMORY_REGION
#endif

namespace pixeltrack::cpu {
namespace {

constexpr std::size_t kSmallestBlock = 16 << 20;
/// This is more than any real event needs, so an arena that has grown beyond it is given back at once.
constexpr std::size_t kLargestKept = 512 << 20;
/// An arena shrinks only after this many small events in a row, lest busy and quiet events in turn keep remapping it.
constexpr int kSmallEventsBeforeShrinking = 8;

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

int running_sums(Array<int> counts) {
  using Four = int __attribute__((vector_size(16)));
  constexpr Four kZeros = {};
  Four total = {};
  int i = 0;
  for (; i + 4 <= counts.size; i += 4) {
    Four four;
    std::memcpy(&four, &counts[i], sizeof(four));
    Four sums = four + __builtin_shufflevector(kZeros, four, 3, 4, 5, 6);
    sums += __builtin_shufflevector(kZeros, sums, 2, 3, 4, 5);
    four = total + sums - four;
    std::memcpy(&counts[i], &four, sizeof(four));
    total += __builtin_shufflevector(sums, sums, 3, 3, 3, 3);
  }
  int sum = total[0];
  for (; i < counts.size; ++i) counts[i] = std::exchange(sum, sum + counts[i]);
  return sum;
}

Arena::~Arena() {
  release();
}

void* Arena::allocate(std::size_t bytes) {
  // The extra line is a red zone under ASan, and keeps arrays of equal size from sharing cache sets.
  const std::size_t padded = round_up(bytes, kCacheLineBytes) + kCacheLineBytes;
  for (;; ++block_, used_ = 0) {
    if (block_ == blocks_.size()) map_block(std::max(padded, mapped_bytes()));
    if (used_ + padded <= blocks_[block_].size) break;
  }
  std::byte* const start = blocks_[block_].bytes + used_;
  used_ += padded;
  peak_ = std::max(peak_, used_);
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  return start;
}

void Arena::map_block(std::size_t bytes) {
  const std::size_t size = round_up(bytes, kSmallestBlock);
  blocks_.reserve(blocks_.size() + 1);
  void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  // Without huge pages, a tenth of the time would go to misses of the TLB. If the system refuses, only speed is lost.
  madvise(memory, size, MADV_HUGEPAGE);
  ASAN_POISON_MEMORY_REGION(memory, size);
  blocks_.push_back({static_cast<std::byte*>(memory), size});
}

void Arena::rewind(std::size_t block, std::size_t used) {
  for (std::size_t b = block; b <= block_ && b < blocks_.size(); ++b) {
    [[maybe_unused]] const std::size_t from = b == block ? used : 0;
    ASAN_POISON_MEMORY_REGION(blocks_[b].bytes + from, (b == block_ ? used_ : blocks_[b].size) - from);
  }
  block_ = block;
  used_ = used;
}

void Arena::reset() {
  rewind(0, 0);
  const std::size_t mapped = mapped_bytes();
  const bool grew = blocks_.size() > 1;
  const bool small = !grew && mapped > kSmallestBlock && peak_ < mapped / 4;
  small_events_ = small ? small_events_ + 1 : 0;
  peak_ = 0;
  if (mapped > kLargestKept || small_events_ == kSmallEventsBeforeShrinking) {
    release();
  } else if (grew) {
    release();
    map_block(mapped);
  }
}

void Arena::release() {
  for (const Block& block : blocks_) {
    ASAN_UNPOISON_MEMORY_REGION(block.bytes, block.size);
    munmap(block.bytes, block.size);
  }
  blocks_.clear();
  block_ = used_ = peak_ = 0;
  small_events_ = 0;
}

std::size_t Arena::mapped_bytes() const {
  std::size_t total = 0;
  for (const Block& block : blocks_) total += block.size;
  return total;
}

}  // namespace pixeltrack::cpu
