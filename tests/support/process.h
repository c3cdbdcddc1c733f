// Real child processes for tests.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/files.h"

namespace pixeltrack::test {

struct Outcome {
  int status = 0;  ///< the exit status, or 128 plus the signal that ended the process
  std::string out;
  std::string err;
};

/// A child process, which is killed if it outlives this object or the test program.
class Process {
 public:
  /// Looks for the first word on the PATH. The process starts in `folder`, if one is given.
  explicit Process(const std::vector<std::string>& command, const std::filesystem::path& folder = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  bool running();
  void signal(int number);
  /// What it has written so far.
  std::string out() const;
  std::string err() const;
  /// Throws if it has not ended within `limit`.
  Outcome wait(std::chrono::seconds limit = std::chrono::seconds(300));

 private:
  TemporaryFolder logs_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

Outcome run(const std::vector<std::string>& command, const std::filesystem::path& folder = {});

/// The path of the built pixeltrack-NAME.
std::string program(const std::string& name);

}  // namespace pixeltrack::test
