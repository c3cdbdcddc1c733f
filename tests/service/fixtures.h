// Data sets, servers and ports for the tests of the service. Everything listens on loopback.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pixeltrack/raw_file.h"
#include "pixeltrack/result.h"
#include "tests/support/process.h"

namespace pixeltrack::test {

using Words = std::vector<std::string>;

/// Throws unless `condition` comes true within a minute. That only guards against a hang.
void wait_until(const std::string& what, const std::function<bool()>& condition);

/// A simulated data set.
class Sample {
 public:
  explicit Sample(int events = 3, int pileup = 2);

  const std::filesystem::path& path() const { return folder_.path(); }
  const std::vector<RawEvent>& events() const { return events_; }
  /// What the engine gives without a server.
  Result reconstruct(const Event& event) const;

 private:
  TemporaryFolder folder_;
  std::vector<RawEvent> events_;
};

/// The page that Prometheus would get from `port`.
std::string scrape(int port);
/// The value of a series such as `name{label="value"}`. Throws if the page lacks it.
double metric(int port, const std::string& series);
std::string events_series(const std::string& status);

/// A pixeltrack-server that is ready for calls, on ports of the system's choice.
class ServerProcess {
 public:
  /// `settings` is the text of its settings file.
  explicit ServerProcess(const std::filesystem::path& data, const std::string& settings = "", const Words& flags = {});
  /// Fails the test unless a server that still runs stops cleanly, which is also when sanitizers report leaks.
  ~ServerProcess();

  Process& process() { return process_; }
  const std::string& address() const { return address_; }
  int metrics_port() const { return metrics_port_; }
  double metric(const std::string& series) const { return test::metric(metrics_port_, series); }

 private:
  TemporaryFolder folder_;
  Process process_;
  std::string address_;
  int metrics_port_ = 0;
};

/// The command line of `pixeltrack-client replay`.
Words replay_command(const std::string& server, const std::filesystem::path& data, const Words& flags = {});

/// A port that is held by this object and refuses connections.
class ClosedPort {
 public:
  ClosedPort();
  ClosedPort(const ClosedPort&) = delete;
  ClosedPort& operator=(const ClosedPort&) = delete;
  ~ClosedPort();

  const std::string& address() const { return address_; }

 private:
  int socket_;
  std::string address_;
};

/// The integer that follows `prefix` in `text`. Throws if there is none.
long number_after(const std::string& text, const std::string& prefix);

}  // namespace pixeltrack::test
