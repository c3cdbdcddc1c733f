// Leaving files in order when the program is told to end.
#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace pixeltrack {

/// While it exists, SIGINT, SIGTERM and SIGHUP call a function, and then end the process as they would have without it.
/// A signal that is being ignored, as under nohup, stays ignored. A process may have only one at a time.
class OnInterruption {
 public:
  /// `tidy_up` runs on a thread of its own while the others go on, and must not throw. It gets words such as
  /// "interrupted by SIGINT".
  explicit OnInterruption(std::function<void(const std::string& cause)> tidy_up);
  OnInterruption(const OnInterruption&) = delete;
  OnInterruption& operator=(const OnInterruption&) = delete;
  ~OnInterruption();

 private:
  std::vector<int> caught_;
  std::thread thread_;
};

}  // namespace pixeltrack
