// The server's signals. A thread of its own takes them, so that they act even while a load or a device hangs.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace pixeltrack {

/// Blocks SIGHUP, SIGINT and SIGTERM, so that they stay pending until a `Signals` takes them. Threads inherit the
/// blocking, so call this before any thread starts.
void hold_signals();

/// Turns signals into orders for the main thread. While it exists, it also ends the process itself in two cases: at a
/// second SIGINT or SIGTERM, and if stopping overruns `drain_time` by a second. Any thread may call any method.
class Signals {
 public:
  enum class Order { kNone, kReload, kStop };

  explicit Signals(std::chrono::duration<float> drain_time);

  /// Gives `kNone` if no order has come within `patience`.
  Order wait(std::chrono::seconds patience);
  /// Orders a stop because a back end has failed. The exit status is then 3.
  void stop_for_fault();

  /// What has caused the order `kStop`, such as "SIGTERM", for the log.
  std::string cause_of_stop() const;
  int exit_status() const;

 private:
  using Clock = std::chrono::steady_clock;

  void watch(const std::stop_token& ended);
  /// Needs the mutex.
  void order_stop();

  const Clock::duration time_to_stop_;
  mutable std::mutex mutex_;
  std::condition_variable ordered_;
  bool reload_ = false;
  bool faulted_ = false;
  int stop_signal_ = 0;
  std::optional<Clock::time_point> last_moment_;  ///< when the process must end; set by the order to stop
  std::jthread thread_;
};

}  // namespace pixeltrack
