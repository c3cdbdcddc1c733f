// Lets a program leave its files in order when a signal ends it.
#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace pixeltrack {

/// While this object exists, SIGINT, SIGTERM and SIGHUP call a function, and then end the process as they otherwise
/// would. A signal that is being ignored, as under nohup, stays ignored. A process may have only one such object at a
/// time.
class OnInterruption {
 public:
  /// `tidy_up` runs on a thread of its own while the other threads go on, and must not throw. Its argument is a text
  /// such as "interrupted by SIGINT".
  explicit OnInterruption(std::function<void(const std::string& cause)> tidy_up);
  OnInterruption(const OnInterruption&) = delete;
  OnInterruption& operator=(const OnInterruption&) = delete;
  ~OnInterruption();

 private:
  std::vector<int> caught_;
  std::thread thread_;
};

}  // namespace pixeltrack
