// A codec reads the requests and writes the replies of one protocol, our own or KServe's. It knows nothing of gRPC.
#pragma once

#include <chrono>
#include <climits>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/model/owned_hits.h"
#include "engine/model/settings.h"
#include "pixeltrack/error.h"
#include "proto/confirmation.h"
#include "proto/messages.h"
#include "proto/pieces.h"

namespace pixeltrack {

/// Buffers that served a larger request or reply are freed, so that one outsized event does not stay in memory.
inline constexpr std::size_t kMaxKeptBytes = 4 << 20;

/// The only version of a preset, to KServe's clients and in Triton's metrics.
inline constexpr const char* kModelVersion = "1";

/// A request's bytes, where they arrived.
struct Message {
  std::size_t size() const { return PieceReader(pieces).left(); }

  std::vector<Piece> pieces;
  std::shared_ptr<const void> owner;
  /// Keeps the request's bytes counted against `server.max_queued_bytes`. The events of a batch share one lease.
  std::shared_ptr<const void> lease = nullptr;
  /// The bytes lie in shared memory, so the client can change them at any moment.
  bool is_shared = false;
  std::span<std::byte> reply_room = {};  ///< in the same memory
  /// How long its call waited for a place. That counts as time in the queue.
  std::chrono::steady_clock::duration waited_unread = {};
};

struct Request : EventParts {
  EventLabel label;
  std::optional<std::string> preset;  ///< once it has been read
  std::uint64_t time_budget_us = 0;   ///< 0 for none
  Event event;                        ///< a view of the message, of the parts and of `hits`
  OwnedHits hits;                     ///< always a copy, since a message's columns are not aligned
  Asked asked;                        ///< what a native reply confirms
  std::span<std::byte> reply_room;    ///< that of the message

  /// What only KServe's responses depend on.
  struct {
    std::string id;
    std::string model;                 ///< empty unless the server has it
    std::vector<std::size_t> outputs;  ///< places in `kserve::outputs()`
    bool not_found = false;            ///< of the model or its version
    bool reports_status = false;       ///< a refused event gets its outputs, among which is the status
  } kserve;
};

/// What a reply is made from.
struct Verdict {
  const Result& result;
  const ConditionsSource* conditions;  ///< null if no set was chosen
  TrackColumns lent_tracks = {};       ///< unless it is empty, it stands for `result.tracks`
  const Preset* preset = nullptr;      ///< null if no set was chosen
  std::chrono::microseconds waited = {};
  std::chrono::microseconds worked = {};
};

struct Reply {
  /// A reply whose bytes are yet to be written, in `room` if they fit there. Throws `Error` if no message can be that
  /// large.
  static Reply of_size(std::size_t size, std::span<std::byte> room = {}) {
    if (size > INT_MAX) throw Error("the reply exceeds the 2 GiB that a message can hold; ask for fewer products");
    if (!room.empty() && size <= room.size()) return {.bytes = room.first(size)};
    Reply reply = {.owned = std::make_unique_for_overwrite<std::byte[]>(size)};
    reply.bytes = {reply.owned.get(), size};
    return reply;
  }

  bool is_shared() const { return owned == nullptr; }

  std::span<std::byte> bytes = {};
  std::unique_ptr<std::byte[]> owned = nullptr;  ///< holds `bytes`, unless they lie in shared memory
  /// Unless it is 0, the gRPC status code with which the call ends in place of a reply.
  int error_code = 0;
  std::string error = {};
};

/// A codec never changes, so any thread may call any method.
class Codec {
 public:
  virtual ~Codec() = default;

  /// Overwrites `request`. Throws `Error` if the message makes no sense, or is cut short, once it has set as much of
  /// the label as could be read.
  virtual void decode(PieceReader message, Request& request) const = 0;
  /// Whether the next two methods heed `Verdict::lent_tracks`.
  virtual bool reads_lent_tracks() const { return false; }
  /// Estimates the reply's size from above, apart from the names that it repeats. The verdict must have the status
  /// `kOk`.
  virtual std::size_t measure(const Request& request, const Verdict& verdict) const = 0;
  /// Throws `Error` if the result is too large for a message.
  virtual Reply encode(const Request& request, const Verdict& verdict) const = 0;
};

/// The codec of our own API, pixeltrack.v1.
const Codec& native_codec();

}  // namespace pixeltrack
