#include "server/signals.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>
#include <utility>

#include "pixeltrack/error.h"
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
int take_signal(std::initializer_list<int> numbers, siginfo_t* details = nullptr) {
  const sigset_t signals = set_of(numbers);
  const timespec moment = {0, 20'000'000};
  return sigtimedwait(&signals, details, &moment);
}

[[noreturn]] void exit_now(int status, const char* cause) {
  alarm(1);  // ends the process even if writing to the log blocks
  log(Level::kError, cause);
  _exit(status);
}

}  // namespace

void hold_signals() {
  const sigset_t signals = set_of({SIGHUP, SIGINT, SIGTERM, SIGURG});
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void ask_for_reload(pid_t server) {
  constexpr std::chrono::minutes kPatience(5);
  if (sigqueue(server, SIGHUP, {}) != 0) {
    throw Error(fmt::format("cannot signal process {}: {}.", server, std::generic_category().message(errno)));
  }
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (std::chrono::steady_clock::now() < deadline) {
    siginfo_t details = {};
    const int number = take_signal({SIGINT, SIGTERM, SIGURG}, &details);
    if (number == SIGURG && details.si_pid == server) {
      if (details.si_value.sival_int != 0) return;
      throw Error("the server has refused the reload, and keeps what it had. Its log has the cause.");
    }
    if (number == SIGINT || number == SIGTERM) throw Error("interrupted before the server has answered.");
    if (kill(server, 0) != 0) throw Error(fmt::format("process {} has ended without an answer.", server));
  }
  throw Error(fmt::format("process {} has not answered in {} minutes.", server, kPatience.count()));
}

Signals::Signals(std::chrono::duration<float> linger_time, std::chrono::duration<float> drain_time)
    : linger_time_(std::chrono::ceil<Clock::duration>(linger_time)),
      drain_time_(std::chrono::ceil<Clock::duration>(drain_time)),
      thread_([this](const std::stop_token& ended) { watch(ended); }) {}

Signals::Order Signals::wait(std::chrono::seconds patience) {
  std::unique_lock lock(mutex_);
  ordered_.wait_for(lock, patience, [this] { return reload_ || drain_from_; });
  if (drain_from_) return Order::kStop;
  awaiting_answer_ = std::exchange(askers_, {});
  return std::exchange(reload_, false) ? Order::kReload : Order::kNone;
}

void Signals::answer_reload(bool ok) {
  const std::lock_guard lock(mutex_);
  for (const pid_t asker : std::exchange(awaiting_answer_, {})) sigqueue(asker, SIGURG, {.sival_int = ok ? 1 : 0});
}

bool Signals::lingers() const {
  const std::lock_guard lock(mutex_);
  return drain_from_ > Clock::now();
}

void Signals::wait_while_lingering() {
  std::unique_lock lock(mutex_);
  ordered_.wait_until(lock, drain_from_.value_or(Clock::now()), [this] { return faulted_; });
}

void Signals::stop_for_fault() {
  const std::lock_guard lock(mutex_);
  faulted_ = true;
  order_stop({});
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
    siginfo_t details = {};
    const int number = take_signal({SIGHUP, SIGINT, SIGTERM}, &details);
    const bool stops = number == SIGINT || number == SIGTERM;
    if (stops && std::exchange(told_to_stop, true)) exit_now(128 + number, "ending at once on a second signal");
    // Wrappers such as `timeout` send one signal twice, to the process and to its group. Drop the echo, so that it does
    // not count as a second signal.
    if (stops) take_signal({number});

    std::unique_lock lock(mutex_);
    if (stops) {
      stop_signal_ = number;
      order_stop(number == SIGTERM ? linger_time_ : Clock::duration());
    } else if (number == SIGHUP) {
      // A sender outside our namespace of processes has the id 0, and cannot be answered.
      if (details.si_code == SI_QUEUE && details.si_pid > 0) askers_.push_back(details.si_pid);
      reload_ = true;
      ordered_.notify_one();
    }
    if (!drain_from_ || Clock::now() < *drain_from_ + drain_time_ + kTimeToTidyUp) continue;
    lock.unlock();
    exit_now(exit_status(), "ending at once: server.drain_seconds have passed, and some work does not stop");
  }
}

void Signals::order_stop(Clock::duration linger_time) {
  drain_from_ = std::min(drain_from_.value_or(Clock::time_point::max()), Clock::now() + linger_time);
  ordered_.notify_one();
}

}  // namespace pixeltrack
