// The server's signals. A thread of its own takes them, so that they act even while a load or a device hangs.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace pixeltrack {

/// Blocks the signals that this file uses, so that they stay pending until they are taken. Threads inherit the
/// blocking, so call this before any thread starts.
void hold_signals();

/// Has the server with that process id reload, and waits for the outcome. Throws `Error` if it refuses, ends or does
/// not answer. The request is a queued SIGHUP, and the answer a queued SIGURG, which is harmless to any other process.
void ask_for_reload(pid_t server);

/// Turns signals into orders for the main thread. While it exists, it also ends the process itself in two cases: at a
/// second SIGINT or SIGTERM, and if stopping overruns its time by a second. Any thread may call any method.
class Signals {
 public:
  enum class Order { kNone, kReload, kStop };

  /// Only SIGTERM is given `linger_time`: SIGINT comes from someone at a terminal, and after a fault nothing works.
  Signals(std::chrono::duration<float> linger_time, std::chrono::duration<float> drain_time);

  /// Gives `kNone` if no order has come within `patience`.
  Order wait(std::chrono::seconds patience);
  /// Tells those who asked for the last order `kReload`, by `ask_for_reload`, how it has ended.
  void answer_reload(bool ok);
  /// After the order `kStop`: whether the time to linger is still running, and a wait for its end.
  bool lingers() const;
  void wait_while_lingering();
  /// Orders a stop because a back end has failed. The exit status is then 3.
  void stop_for_fault();

  /// What has caused the order `kStop`, such as "SIGTERM", for the log.
  std::string cause_of_stop() const;
  int exit_status() const;

 private:
  using Clock = std::chrono::steady_clock;

  void watch(const std::stop_token& ended);
  /// Needs the mutex.
  void order_stop(Clock::duration linger_time);

  const Clock::duration linger_time_;
  const Clock::duration drain_time_;
  mutable std::mutex mutex_;
  std::condition_variable ordered_;
  bool reload_ = false;
  std::vector<pid_t> askers_;           ///< of the reload that has yet to begin
  std::vector<pid_t> awaiting_answer_;  ///< the askers of the reload that has begun
  bool faulted_ = false;
  int stop_signal_ = 0;
  std::optional<Clock::time_point> drain_from_;  ///< set by the order to stop
  std::jthread thread_;
};

}  // namespace pixeltrack
