// An event, from its submission to its callback.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "client/shared_memory.h"
#include "pixeltrack/client.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/pieces.h"

namespace pixeltrack::client {

using Clock = Client::Clock;
using Seconds = Client::Seconds;

/// Jobs are used again for later events, which then find their memory.
struct Job {
  /// The small fields of the two messages; see proto/messages.h.
  v1::ReconstructRequest request;
  v1::ReconstructReply reply;

  /// The serialised request. Its first `request_size` bytes lack the time budget, which is added each time that it is
  /// sent.
  Buffer request_bytes;
  std::size_t request_size = 0;
  /// The rest of the request, if the fragments' bytes have been left where the caller has them.
  Piece lent_bytes;
  std::shared_ptr<const void> lender;
  Buffer heap;  ///< the largest `request_bytes` that the job has had on the heap

  /// The serialised reply, and what keeps that alive: the message or the shared memory that it came in.
  std::vector<Piece> reply_pieces;
  std::shared_ptr<void> reply_message;
  Buffer reply_room;  ///< where the server may write the reply, in shared memory

  struct Progress {
    Client::Callback done = {};
    std::optional<Seconds> budget = {};
    Clock::time_point called = {};  ///< when the budget began
    Clock::time_point submitted = {};
    Clock::time_point sent = {};  ///< the latest time
    Clock::time_point finished = {};
    int attempts = 0;
    int deaths = 0;    ///< of servers that had it in flight
    int failures = 0;  ///< replies with STATUS_FAILED
    std::string server = {};
    Client::Failure failure = Client::Failure::kNone;
  } progress;

  /// An event that was in flight at this many deaths of servers is a *suspect*: it may have killed them. It is sent
  /// once more, alone, and fails if that server dies too.
  static constexpr int kSuspectDeaths = 2;
  bool suspect() const { return progress.deaths >= kSuspectDeaths; }
  std::optional<Seconds> budget_left(Clock::time_point now) const {
    return progress.budget ? std::optional(*progress.budget - (now - progress.called)) : std::nullopt;
  }
};

/// A job is in exactly one list at any time and moves by splicing, so it can be neither lost nor doubled.
using Jobs = std::list<Job>;

}  // namespace pixeltrack::client
