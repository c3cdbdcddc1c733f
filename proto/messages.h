// Between the API's messages and the engine's events and results, in both directions and without loss.
// Each function overwrites its last argument and keeps that one's memory.
#pragma once

#include <cstdint>
#include <vector>

#include "pixeltrack/event.h"
#include "pixeltrack/result.h"
#include "proto/pieces.h"

namespace pixeltrack {
namespace v1 {
class ReconstructRequest;
class ReconstructReply;
}  // namespace v1

/// What a request says of its event that the engine does not need.
struct EventLabel {
  std::uint64_t id = 0;
  std::uint32_t run = 0;
  std::uint32_t lumisection = 0;
  std::uint64_t event = 0;
};

void encode_request(const EventLabel& label, const Event& event, v1::ReconstructRequest& request);

/// The event is a view of `request` and `fragments`. Throws `Error` if the columns disagree.
Event decode_request(const v1::ReconstructRequest& request, std::vector<Fragment>& fragments);

/// The same for a request whose `Fragments.data` lies apart. The event is also a view of that and of `copies`.
Event decode_request(const v1::ReconstructRequest& request, PieceReader data, std::vector<Fragment>& fragments,
                     Copies& copies);

/// No fewer than the counts and tables of `result` take in a reply, and a few percent more.
std::size_t most_reply_bytes(const Result& result);

void encode_reply(std::uint64_t id, const Result& result, v1::ReconstructReply& reply);

/// Throws `Error` if the columns disagree or hold a value that cannot be. A status from a later release becomes
/// `kFailed`.
void decode_reply(const v1::ReconstructReply& reply, Result& result);

}  // namespace pixeltrack
