// A client's link to one server. Every failure is an `Error` that names the server and the cause.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "proto/messages.h"

namespace grpc {
class Channel;
}

namespace pixeltrack {

using Seconds = std::chrono::duration<double>;

/// The fields of `pixeltrack.v1.GetInfoReply`.
struct ServerInfo {
  std::string version;
  std::string backend;
  std::string device;
  std::uint32_t threads = 0;
  std::uint32_t max_events_per_stream = 0;
  std::uint64_t max_request_bytes = 0;
  std::string settings;
};

struct Answer {
  std::uint64_t id = 0;
  Seconds latency = {};  ///< from `send` to the arrival of the reply
  Result result;
};

/// One stream of events, used by one thread. Destroying it cancels the events in flight.
class EventStream {
 public:
  virtual ~EventStream() = default;

  /// Copies the event and returns at once, so the caller limits how many are in flight. Their ids must differ.
  virtual void send(const EventLabel& label, const Event& event) = 0;

  /// Waits for the next reply to an event in flight. Replies that came before a failure are handed out before it is
  /// thrown. A reply whose columns disagree gives the status `kFailed`.
  virtual void receive(Answer& answer) = 0;

  /// Events sent and not yet received.
  virtual std::size_t in_flight() const = 0;
};

class Connection {
 public:
  /// `address` is HOST:PORT. A server that is silent for `timeout` while it owes a reply counts as failed.
  Connection(std::string address, Seconds timeout);

  ServerInfo info() const;
  std::unique_ptr<EventStream> open_stream() const;

 private:
  std::string address_;
  Seconds timeout_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace pixeltrack
