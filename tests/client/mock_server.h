// A server inside the test's process, which treats each event as the test says, and helpers for that test's client.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pixeltrack/client.h"
#include "pixeltrack/v1/reconstruction.pb.h"

namespace pixeltrack::test {

class MockServer {
 public:
  enum class Act {
    kAnswer,  ///< with the event's number as its count of words
    kHold,    ///< never answers
    kFail,    ///< answers STATUS_FAILED
    kGarble,  ///< answers with columns that disagree
    kAnswerTwice,
    kCloseStream,  ///< with OK
    kDrain,        ///< ends the stream as a server does that is stopping
    kRefuse,       ///< or one that is full
    kDie,          ///< drops every connection, and comes back on the same port
  };
  /// Called for one event at a time.
  using Script = std::function<Act(const v1::ReconstructRequest&)>;
  static constexpr int kEventsPerStream = 8;
  static constexpr int kMaxBatchBytes = 1 << 20;

  enum class Batches {
    kTaken,
    kUnknown,      ///< as in release 0.1
    kOnlyOffered,  ///< as behind a proxy that sends GetInfo to a newer server than the stream
  };

  /// With `goaway_ms`, connections get a GOAWAY at that age.
  explicit MockServer(Script script = nullptr, const std::string& address = "127.0.0.1:0", int goaway_ms = 0,
                      Batches batches = Batches::kTaken);
  ~MockServer();

  const std::string& address() const;
  std::vector<v1::ReconstructRequest> seen() const;
  int streams_opened() const;
  int streams_open() const;
  /// The most events that one message has held.
  int largest_batch() const;

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

/// Collects replies by the number of their event. Declare it before the client.
class Replies {
 public:
  /// Fails the test if the event gets a second reply, or the result of another.
  Client::Callback to(std::uint64_t event);
  /// Submits the events `first` to `last`.
  void submit(auto& client, std::uint64_t first, std::uint64_t last) {
    for (std::uint64_t event = first; event <= last; ++event)
      client.submit({.event = {}, .event_number = event}, to(event));
  }

  Client::Reply operator[](std::uint64_t event) const;
  std::size_t size() const;
  std::size_t count(Status status) const;
  void wait_for(std::size_t replies) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::uint64_t, Client::Reply> replies_;
};

}  // namespace pixeltrack::test
