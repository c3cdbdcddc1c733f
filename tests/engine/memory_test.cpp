// What the cpu back end allocates, and what it gives back.
#include <atomic>
#include <cstdlib>
#include <new>

#include "backends/cpu/arena.h"
#include "tests/support/engine.h"

namespace {

std::atomic<std::size_t> allocations = 0;
std::atomic<bool> out_of_memory = false;

}  // namespace

// Not inlined, lest the compiler see a `new` that is matched with `free`.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  void* memory = out_of_memory.exchange(false) ? nullptr : std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace pixeltrack::test {
namespace {

constexpr int kMiB = 1 << 20;

TEST(CpuWorker, AllocatesNothingOnceWarm) {
  const std::array raw = {simulate({.pileup = 20}), simulate({.pileup = 3}), RawEvent()};
  const Engine engine;
  Result result;
  const auto allocations_in_one_pass = [&] {
    const std::size_t before = allocations;
    for (const RawEvent& one : raw) {
      const Event event = {.fragments = one.fragments(), .products = kEverything};
      engine.worker().reconstruct(std::array{Work{&event, &result}});
    }
    return allocations - before;
  };
  EXPECT_GT(allocations_in_one_pass(), 0);
  EXPECT_EQ(allocations_in_one_pass(), 0);
}

TEST(CpuWorker, OutOfMemoryFailsJustThatEvent) {
  const RawEvent raw = simulate({.pileup = 3});
  const Engine engine;
  const Event event = {.fragments = raw.fragments()};
  Result result;
  out_of_memory = true;
  engine.worker().reconstruct(std::array{Work{&event, &result}});
  EXPECT_EQ(result.status, Status::kFailed);
  EXPECT_EQ(result.message, "out of memory");
  EXPECT_TRUE(identical(engine(raw), Engine()(raw)));
}

/// Returns what is mapped after an event that takes `mebibytes`.
std::size_t run_event(cpu::Arena& arena, int mebibytes) {
  for (int i = 0; i < mebibytes; ++i) arena.array<char>(kMiB)[kMiB - 1] = 1;
  arena.reset();
  return arena.mapped_bytes();
}

TEST(Arena, GrowsOnceAndShrinksWhenOrdinaryEventsFollowAnOutsizedOne) {
  cpu::Arena arena;
  const std::size_t ordinary = run_event(arena, 3);
  const std::size_t grown = run_event(arena, 100);
  EXPECT_GT(grown, 100 * kMiB);
  for (int i = 0; i < 20; ++i) EXPECT_EQ(run_event(arena, i % 2 == 0 ? 3 : 100), grown);
  for (int i = 0; i < 8; ++i) run_event(arena, 3);
  EXPECT_EQ(run_event(arena, 3), ordinary);
  EXPECT_EQ(run_event(arena, 600), 0);
}

TEST(Arena, AScopeTakesBackItsOwnMemoryAndAListKeepsItsValues) {
  cpu::Arena arena;
  cpu::List<int> list(arena, 0);
  for (int i = 0; i < 5000; ++i) list.push_back(i);
  const int* inside = nullptr;
  {
    const cpu::Arena::Scope scope(arena);
    inside = arena.zeros<int>(10).data;
    arena.zeros<char>(20 * kMiB);
  }
  EXPECT_EQ(arena.array<int>(10).data, inside);
  for (int i = 0; i < 5000; ++i) ASSERT_EQ(list.array()[i], i);
}

}  // namespace
}  // namespace pixeltrack::test
