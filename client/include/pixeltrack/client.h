// The client library: sends events to a farm of pixeltrack servers, and gives exactly one reply for each.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pixeltrack/error.h"
#include "pixeltrack/event.h"
#include "pixeltrack/frd_file.h"
#include "pixeltrack/helix.h"
#include "pixeltrack/raw_file.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// Any number of threads may share one. Later releases may add fields at the ends of these structs, and values to
/// `Failure`.
class PIXELTRACK_API Client {
 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  struct Options {
    /// HOST:PORT or unix:PATH, or several with commas between them. A name stands for all of its addresses. Over a Unix
    /// socket, events and results pass through shared memory.
    std::string servers = "127.0.0.1:50051";
    /// The streams to each address. Behind a proxy, use at least as many as it has servers.
    int streams = 1;
    /// The most events that may be submitted and still await the return of their callbacks. 0 for as many as the
    /// servers take at the time.
    int window = 0;

    /// A server that owes a reply for this long counts as dead.
    Seconds reply_timeout = Seconds(30);
    /// Once there has been no server for this long, events fail without waiting until there is one again.
    Seconds outage_timeout = Seconds(30);
    /// How often to look for new servers.
    Seconds refresh_interval = Seconds(10);

    /// Setting any of the next four turns TLS on too. The files are PEM, and are read for each new connection.
    bool tls = false;
    std::filesystem::path tls_ca = {};    ///< the authorities to trust; empty for the system's
    std::filesystem::path tls_cert = {};  ///< with `tls_key`, for mutual TLS
    std::filesystem::path tls_key = {};
    std::string tls_server_name = {};  ///< what the servers' certificates must name; empty for the HOST in `servers`
    std::filesystem::path token_file = {};

    /// Is told when a server is lost, when it is back, and when servers differ in their conditions or presets, in words
    /// for a log. It is called as a `Callback` is.
    std::function<void(const std::string&)> on_notice = {};
  };

  struct Request {
    Event event;
    std::uint32_t run = 0;  ///< with `lumisection`, chooses the conditions
    std::uint32_t lumisection = 0;
    std::uint64_t event_number = 0;
    /// Counted from the call of `submit`. If it runs out before there is a result, the status is `kExpired`.
    std::optional<Seconds> time_budget = std::nullopt;
    std::string preset = {};  ///< empty for the server's default
    /// Saves the client's copy of fragments that lie end to end, as those of a `RawEvent` do. It must keep their bytes
    /// alive and unchanged. The client may hold it for a moment after the callback, and releases it on any thread.
    std::shared_ptr<const void> owner_of_fragments = nullptr;
  };

  /// Why the client itself gave an event the status `kFailed`.
  enum class Failure : std::uint8_t {
    kNone,
    kNoServer,     ///< none took it within `outage_timeout`, or all refuse the certificate or the token
    kDeadly,       ///< it was in flight at three deaths of servers, the last time alone; do not send it again
    kClosed,       ///< the client was destroyed
    kUnconfirmed,  ///< the server did not confirm the event's input or an option, as an older release does with hits
  };

  struct Reply {
    Result result;
    Failure failure = Failure::kNone;
    std::string conditions;  ///< the name of the set that the server chose; empty if it chose none
    std::string conditions_hash;
    std::string server;           ///< the address that answered; empty if none did
    int attempts = 0;             ///< how often the event was sent
    Clock::time_point submitted;  ///< when it entered the window
    Clock::time_point finished;   ///< when its reply arrived, or the client gave up

    // The rest is empty or 0 if `conditions` is empty, and from a server of release 0.1.
    std::string preset = {};
    std::string preset_hash = {};  ///< of the preset's settings
    std::string version = {};      ///< the server's release
    Seconds wait_time = {};        ///< in the server's queue
    Seconds work_time = {};        ///< on a device, that of the event's whole batch
  };

  /// What one server says of itself. A server of release 0.1 leaves the last three lists empty.
  struct Info {
    std::string server;  ///< its address
    std::string version;
    std::string backend;
    std::string device;
    std::uint32_t threads = 0;
    std::uint32_t max_events_per_stream = 0;
    std::uint64_t max_request_bytes = 0;
    std::string settings;              ///< every setting in force, as a TOML settings file
    std::vector<std::string> presets;  ///< the first is the default
    std::vector<std::string> inputs;   ///< "raw" and "hits"
    std::vector<std::string> options;  ///< the optional fields of a request that it applies, such as "regions"
    std::vector<std::string> detectors;
  };

  /// Callbacks run one at a time, on a thread of the client. A callback may move from its reply, and may call `submit`,
  /// which then does not wait for the window. It must not throw or destroy the client.
  using Callback = std::function<void(Reply&)>;

  /// Starts to connect, and does not wait for it. Throws `Error` if an option or a file is unusable.
  explicit Client(const Options& options);
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  /// Gives each event that has no reply yet `Failure::kClosed`. Every callback has run when it returns.
  ~Client();

  /// For programs that should not start without a server. Waits until one answers, or throws `Error` as soon as each
  /// has failed to.
  void wait_for_server();

  /// Asks every server, and gives the answers of those that do answer. Throws `Error` if none does.
  std::vector<Info> info() const;

  /// The FEDs that the request's regions need with its preset, run and beam spot, in ascending order. Its other
  /// fragments need not be sent. It asks the servers, so keep the answer while those stay the same. Throws `Error`.
  std::vector<std::uint32_t> feds_for(const Request& request) const;

  /// Copies the event, waits for room in the window, and returns. `done` is then called exactly once. Throws `Error`,
  /// and never calls `done`, if `done` is empty or the time budget is not a number.
  void submit(const Request& request, Callback done);
  std::future<Reply> submit(const Request& request);

  /// Waits until the callbacks of all events have returned. Throws `Error` if a callback calls it.
  void wait();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
