#include "server/signals.h"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "server/log.h"

namespace pixeltrack {
namespace {

/// The time that is allowed after the drain, for cancelling the remaining calls and closing the ports.
constexpr std::chrono::seconds kTimeToTidyUp(1);

sigset_t set_of(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  return signals;
}

/// Returns the number of a pending signal among `numbers`, or -1 if none comes within 20 ms.
int take_signal(std::initializer_list<int> numbers) {
  const sigset_t signals = set_of(numbers);
  const timespec moment = {0, 20'000'000};
  return sigtimedwait(&signals, nullptr, &moment);
}

[[noreturn]] void exit_now(int status, const char* cause) {
  alarm(1);  // ends the process even if writing to the log blocks
  log(Level::kError, cause);
  _exit(status);
}

}  // namespace

void hold_signals() {
  const sigset_t signals = set_of({SIGHUP, SIGINT, SIGTERM});
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

Signals::Signals(std::chrono::duration<float> drain_time)
    : time_to_stop_(std::chrono::ceil<Clock::duration>(drain_time) + kTimeToTidyUp),
      thread_([this](const std::stop_token& ended) { watch(ended); }) {}

Signals::Order Signals::wait(std::chrono::seconds patience) {
  std::unique_lock lock(mutex_);
  ordered_.wait_for(lock, patience, [this] { return reload_ || last_moment_; });
  if (last_moment_) return Order::kStop;
  return std::exchange(reload_, false) ? Order::kReload : Order::kNone;
}

void Signals::stop_for_fault() {
  const std::lock_guard lock(mutex_);
  faulted_ = true;
  order_stop();
}

std::string Signals::cause_of_stop() const {
  const std::lock_guard lock(mutex_);
  if (faulted_) return "the fault";
  return stop_signal_ == SIGTERM ? "SIGTERM" : "SIGINT";
}

int Signals::exit_status() const {
  const std::lock_guard lock(mutex_);
  return faulted_ ? 3 : 0;
}

void Signals::watch(const std::stop_token& ended) {
  bool told_to_stop = false;
  while (!ended.stop_requested()) {
    const int number = take_signal({SIGHUP, SIGINT, SIGTERM});
    const bool stops = number == SIGINT || number == SIGTERM;
    if (stops && std::exchange(told_to_stop, true)) exit_now(128 + number, "ending at once on a second signal");
    // Wrappers such as `timeout` send one signal twice, to the process and to its group. Drop the echo, so that it does
    // not count as a second signal.
    if (stops) take_signal({number});

    std::unique_lock lock(mutex_);
    if (stops) {
      stop_signal_ = number;
      order_stop();
    } else if (number == SIGHUP) {
      reload_ = true;
      ordered_.notify_one();
    }
    if (!last_moment_ || Clock::now() < *last_moment_) continue;
    lock.unlock();
    exit_now(exit_status(), "ending at once: server.drain_seconds have passed, and some work does not stop");
  }
}

void Signals::order_stop() {
  if (!last_moment_) last_moment_ = Clock::now() + time_to_stop_;
  ordered_.notify_one();
}

}  // namespace pixeltrack
