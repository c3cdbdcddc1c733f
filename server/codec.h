// A codec reads the requests and writes the replies of one protocol, our own or KServe's. It knows nothing of gRPC.
#pragma once

#include <climits>
#include <cstddef>
#include <memory>
#include <optional>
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
};

struct Request {
  EventLabel label;
  std::optional<std::string> preset;  ///< once it has been read
  std::uint64_t time_budget_us = 0;   ///< 0 for none
  Event event;                        ///< a view of the message and of the next three members
  std::vector<Fragment> fragments;
  Copies copies;
  OwnedHits hits;  ///< always a copy, since a message's columns are not aligned
  Asked asked;     ///< what a native reply confirms

  /// What only KServe's responses depend on.
  struct {
    std::string id;
    std::vector<std::size_t> outputs;  ///< places in `kserve::outputs()`
    bool not_found = false;            ///< of the model or its version
  } kserve;
};

/// What a reply is made from.
struct Verdict {
  const Result& result;
  const ConditionsSource* conditions;  ///< null if no set was chosen
};

struct Reply {
  /// With bytes that are yet to be written. Throws `Error` if no message can be that large.
  static Reply of_size(std::size_t size) {
    if (size > INT_MAX) throw Error("the reply exceeds the 2 GiB that a message can hold; ask for fewer products");
    return {std::make_unique_for_overwrite<std::byte[]>(size), size};
  }

  std::uint8_t* start() const { return reinterpret_cast<std::uint8_t*>(bytes.get()); }

  std::unique_ptr<std::byte[]> bytes;
  std::size_t size = 0;
  /// Unless it is 0, the gRPC status code with which the call ends in place of a reply.
  int error_code = 0;
  std::string error = {};
};

/// An estimate from above, in bytes, apart from the names that a reply repeats.
struct ReplySize {
  std::size_t built = 0;
  std::size_t while_building = 0;  ///< with the copies that `encode` makes
};

/// A codec never changes, so any thread may call any method.
class Codec {
 public:
  virtual ~Codec() = default;

  /// Overwrites `request`. Throws `Error` if the message makes no sense, or is cut short, once it has set as much of
  /// the label as could be read.
  virtual void decode(PieceReader message, Request& request) const = 0;
  /// Estimates the reply's size without building it. The verdict must have the status `kOk`.
  virtual ReplySize measure(const Request& request, const Verdict& verdict) const = 0;
  /// Throws `Error` if the result is too large for a message.
  virtual Reply encode(const Request& request, const Verdict& verdict) const = 0;
};

/// The codec of our own API, pixeltrack.v1.
const Codec& native_codec();

}  // namespace pixeltrack
