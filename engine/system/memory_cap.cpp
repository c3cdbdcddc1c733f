#include "engine/system/memory_cap.h"

#include <fmt/core.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <new>
#include <system_error>
#include <thread>

namespace pixeltrack {
namespace {

// These are set in advance, since a signal handler may not allocate. The text is empty if there is no cap.
std::array<char, 256> last_words = {};
std::size_t stack_bytes = 0;
std::terminate_handler usual_termination = nullptr;

rlim_t limit_on(int resource) {
  rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

std::string describe_caps() {
  std::string text;
  const auto add = [&](int resource, const char* name) {
    const rlim_t bytes = limit_on(resource);
    if (bytes != RLIM_INFINITY) text += fmt::format("; {} is {} MiB", name, bytes >> 20);
  };
  add(RLIMIT_AS, "the limit on address space (ulimit -v)");
  add(RLIMIT_DATA, "the limit on data (ulimit -d)");
  return text;
}

[[noreturn]] void exit_with_last_words() {
  // Several threads may run out at once, and only the first speaks.
  static std::atomic_flag spoken;
  while (spoken.test_and_set()) pause();
  [[maybe_unused]] const auto written = write(STDERR_FILENO, last_words.data(), std::strlen(last_words.data()));
  _exit(1);
}

/// Limits the number of glibc's heaps. It reserves 64 MiB of address space for each of up to eight heaps per core,
/// which under a cap would leave no room for threads' stacks.
void keep_heaps_to_a_quarter_of(rlim_t address_space) {
  const rlim_t heaps = std::max<rlim_t>(1, address_space / 4 / (64 << 20));
  if (heaps < rlim_t{8} * std::thread::hardware_concurrency()) mallopt(M_ARENA_MAX, static_cast<int>(heaps));
}

[[noreturn]] void terminate_or_exit() {
  exit_if_memory_is_used_up();
  try {
    if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    exit_with_last_words();  // one large block was refused, though small ones are left
  } catch (...) {
    usual_termination();
  }
  std::abort();
}

}  // namespace

void watch_memory_cap(const std::string& program) {
  const std::string caps = describe_caps();
  if (caps.empty()) return;
  fmt::format("{}: out of memory{}.\n", program, caps).copy(last_words.data(), last_words.size() - 1);
  pthread_attr_t defaults;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack_bytes);
  pthread_attr_destroy(&defaults);
  keep_heaps_to_a_quarter_of(limit_on(RLIMIT_AS));

  usual_termination = std::set_terminate(terminate_or_exit);
  // If the handler returns, `abort` goes on to end the process as usual.
  struct sigaction on_abort = {};
  on_abort.sa_handler = [](int /*number*/) { exit_if_memory_is_used_up(); };
  on_abort.sa_flags = SA_RESETHAND;
  sigaction(SIGABRT, &on_abort, nullptr);
}

void exit_if_memory_is_used_up(int threads) {
  if (last_words[0] == 0) return;
  // The margin covers what other threads may have freed since an allocation failed, which would hide the shortage.
  constexpr std::size_t kMarginBytes = 16 << 20;
  const std::size_t bytes = threads * stack_bytes + kMarginBytes;
  void* const room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) exit_with_last_words();
  munmap(room, bytes);
}

std::string explain_error(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of memory" + describe_caps() + ".";
  // `std::thread` gives this code, with no words of its own.
  const std::error_code try_again = std::make_error_code(std::errc::resource_unavailable_try_again);
  if (dynamic_cast<const std::system_error*>(&error) != nullptr && error.what() == try_again.message()) {
    return "cannot start a thread: out of memory, or at the limit on processes" + describe_caps() + ".";
  }
  return error.what();
}

}  // namespace pixeltrack
