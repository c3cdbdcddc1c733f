// The caching allocator, on `checked` devices, whose queues do nothing until someone waits.
#include "engine/device/allocator.h"

#include <cstring>

#include "backends/checked/checked.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

constexpr std::size_t kMiB = 1 << 20;

class Allocators : public testing::Test {
 protected:
  static std::unique_ptr<Device> open(int index) {
    Settings settings;
    settings.checks.device_bytes = 10 * kMiB;
    return checked::runtime().open(index, settings);
  }

  /// Leaves a block in the cache with work pending on it, and returns its address.
  static const std::byte* use_and_release(Allocator& allocator, Queue& queue, std::size_t bytes = kMiB) {
    const Allocator::Block block = allocator.allocate(bytes, queue);
    std::byte* const address = block.get();
    queue.zero(address, bytes);
    return address;
  }

  std::unique_ptr<Device> device = open(0);
  std::unique_ptr<Queue> first = device->make_queue();
  std::unique_ptr<Queue> second = device->make_queue();
  Allocator memory{*device, false, AllocatorMode::kCaching, 8 * kMiB};
};

TEST_F(Allocators, BinsWasteUnderAFifth) {
  EXPECT_EQ(Allocator::bin_size(0), 4096);
  EXPECT_EQ(Allocator::bin_size(kMiB), kMiB);
  EXPECT_EQ(Allocator::bin_size(kMiB + 1), kMiB + kMiB / 4);
  for (std::size_t bytes = 4096; bytes < kMiB << 20; bytes += bytes / 7) {
    EXPECT_GE(Allocator::bin_size(bytes), bytes);
    EXPECT_LT(Allocator::bin_size(bytes) - bytes, Allocator::bin_size(bytes) / 5);
  }
}

TEST_F(Allocators, ABlockInUseGoesOnlyToItsOwnQueue) {
  const std::byte* const busy = use_and_release(memory, *first);
  const Allocator::Block other = memory.allocate(kMiB, *second);
  EXPECT_NE(other.get(), busy);
  EXPECT_EQ(use_and_release(memory, *first, kMiB - 100), busy);
  first->wait();
  EXPECT_EQ(memory.allocate(kMiB, *second).get(), busy);

  const MemoryUse use = memory.use();
  EXPECT_EQ(std::tuple(use.hits, use.misses, use.live_bytes, use.cached_bytes), std::tuple(2, 2, kMiB, kMiB));
}

TEST_F(Allocators, PinnedMemoryInUseGoesToNoOne) {
  Allocator pinned(*device, true, AllocatorMode::kCaching, 8 * kMiB);
  const Allocator::Block target = memory.allocate(kMiB, *first);
  Allocator::Block source = pinned.allocate(kMiB, *first);
  const std::byte* const busy = source.get();
  first->copy_to_device(target.get(), busy, kMiB);
  source.reset();

  const Allocator::Block other = pinned.allocate(kMiB, *first);
  EXPECT_NE(other.get(), busy);
  first->wait();
  EXPECT_EQ(pinned.allocate(kMiB, *first).get(), busy);
}

TEST_F(Allocators, DevicesShareNothing) {
  const std::unique_ptr<Device> other_device = open(1);
  const std::unique_ptr<Queue> other_queue = other_device->make_queue();
  Allocator other_memory(*other_device, false, AllocatorMode::kCaching, 8 * kMiB);
  const std::byte* const cached = use_and_release(memory, *first);
  first->wait();

  const Allocator::Block foreign = other_memory.allocate(kMiB, *other_queue);
  EXPECT_NE(foreign.get(), cached);
  EXPECT_THROW(first->zero(foreign.get(), kMiB), std::runtime_error);
}

TEST_F(Allocators, TheCacheKeepsTheLatestBlocksWithinItsCap) {
  Allocator small(*device, false, AllocatorMode::kCaching, 3 * kMiB);
  use_and_release(small, *first, kMiB / 2);
  use_and_release(small, *first, kMiB);
  use_and_release(small, *first, 2 * kMiB);
  EXPECT_EQ(small.use().cached_bytes, 3 * kMiB);
  use_and_release(small, *first, 4 * kMiB);
  EXPECT_EQ(small.use().cached_bytes, 3 * kMiB);
}

TEST_F(Allocators, TheSmallestBlockThatIsLargeEnoughServes) {
  use_and_release(memory, *first, kMiB / 2);
  const std::byte* const middle = use_and_release(memory, *first, 2 * kMiB);
  use_and_release(memory, *first, 4 * kMiB);
  EXPECT_EQ(use_and_release(memory, *first, kMiB), middle);
  EXPECT_EQ(Allocator::size_of(memory.allocate_uncached(kMiB, *first)), kMiB);
  EXPECT_EQ(memory.use().cached_bytes, 6 * kMiB + kMiB / 2);
}

TEST_F(Allocators, ReservedBlocksReplaceSmallerOnesAsFarAsMemoryAllows) {
  Allocator::Block in_use = memory.allocate(kMiB, *second);
  use_and_release(memory, *first);
  memory.reserve(2 * kMiB, 3);
  in_use.reset();
  EXPECT_EQ(memory.use().cached_bytes, 6 * kMiB);
  memory.reserve(6 * kMiB, 2);
  EXPECT_EQ(memory.use().cached_bytes, 6 * kMiB);
  const Allocator::Block reserved = memory.allocate(kMiB, *first);
  EXPECT_EQ(Allocator::size_of(memory.allocate(kMiB, *second)), kMiB);
}

TEST_F(Allocators, OutOfMemoryEmptiesTheCacheAndTriesAgain) {
  use_and_release(memory, *first, 6 * kMiB);
  const Allocator::Block large = memory.allocate(8 * kMiB, *second);
  EXPECT_EQ(memory.use().cached_bytes, 0);
  EXPECT_THROW(memory.allocate(3 * kMiB, *second), std::bad_alloc);
  EXPECT_EQ(memory.use().live_bytes, 8 * kMiB);
}

TEST_F(Allocators, PlainAndAsyncKeepNothingAndFreeNothingEarly) {
  for (const AllocatorMode mode : {AllocatorMode::kPlain, AllocatorMode::kAsync}) {
    Allocator uncached(*device, false, mode, 8 * kMiB);
    for (int i = 0; i < 3; ++i) use_and_release(uncached, *first, 6 * kMiB);
    first->wait();
    const MemoryUse use = uncached.use();
    EXPECT_EQ(std::tuple(use.hits, use.misses, use.live_bytes, use.cached_bytes), std::tuple(0, 3, 0, 0));
  }
}

TEST_F(Allocators, TheCheckedDeviceShowsUpAMissingWaitOrInitialisation) {
  Allocator pinned(*device, true, AllocatorMode::kPlain, 0);
  const Allocator::Block there = memory.allocate(2, *first);
  const Allocator::Block here = pinned.allocate(2, *first);
  std::memset(here.get(), 7, 2);
  first->zero(there.get(), 1);
  first->copy_to_host(here.get(), there.get(), 2);
  EXPECT_EQ(here.get()[0], std::byte{7});
  first->wait();
  EXPECT_EQ(here.get()[0], std::byte{0});
  EXPECT_NE(here.get()[1], std::byte{0});
  EXPECT_THROW(first->copy_to_device(here.get(), there.get(), 2), std::runtime_error);
}

}  // namespace
}  // namespace pixeltrack::test
