// What differs between the protocols that carry events: how a request and a reply are spelt. Knows nothing of gRPC.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "engine/model/settings.h"
#include "proto/messages.h"
#include "proto/pieces.h"

namespace pixeltrack {

/// Buffers that served a larger request or reply are freed, so that one outsized event does not stay in memory.
inline constexpr std::size_t kMaxKeptBytes = 4 << 20;

/// A request's bytes, where they arrived.
struct Message {
  std::size_t size() const { return PieceReader(pieces).left(); }

  std::vector<Piece> pieces;
  std::shared_ptr<const void> owner;
};

struct Request {
  EventLabel label;
  std::string preset;
  std::uint64_t time_budget_us = 0;  ///< 0 for none
  Event event;                       ///< a view of the message and of the next two
  std::vector<Fragment> fragments;
  Copies copies;
};

/// What there is to say about an event.
struct Verdict {
  const Result& result;
  const ConditionsSource* conditions;  ///< null if no set was chosen
};

struct Reply {
  std::unique_ptr<std::byte[]> bytes;
  std::size_t size = 0;
  /// Unless it is 0, the gRPC status code with which the call ends in place of a reply.
  int error_code = 0;
  std::string error = {};
};

/// Has no state: any thread may call any method.
class Codec {
 public:
  virtual ~Codec() = default;

  /// Overwrites `request`. Throws `Error` if the message makes no sense, or is cut short, once it has set as much of
  /// the label as could be read.
  virtual void decode(PieceReader message, Request& request) const = 0;
  /// Throws `Error` if the result is too large for a message.
  virtual Reply encode(const Request& request, const Verdict& verdict) const = 0;
};

/// That of pixeltrack.v1.
const Codec& native_codec();

}  // namespace pixeltrack
