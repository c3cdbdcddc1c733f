// Converts between the API's messages and the engine's events and results, in both directions and without loss.
//
// A message's small fields are its *head*, which protobuf serialises and parses. The rest, a request's input and a
// reply's tables, follows the head, and is written and read in place, so that each of those bytes is touched once.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/model/track_columns.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"
#include "proto/pieces.h"

namespace pixeltrack {
namespace v1 {
class BeamSpot;
class Region;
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

void encode(const BeamSpot& beam_spot, v1::BeamSpot& message);
BeamSpot decode(const v1::BeamSpot& message);
void encode(const Region& region, v1::Region& message);
Region decode(const v1::Region& message);

/// What a decoded event is a view of, besides its request.
struct EventParts {
  std::vector<Fragment> fragments;
  std::vector<Region> regions;
  Copies copies;  ///< of the fragments that lie across pieces of the request
};

/// Overwrites all of `head` but the preset and the time budget.
void encode_head(const EventLabel& label, const Event& event, v1::ReconstructRequest& head);
/// The size of the fields that hold the event's fragments and hits.
std::size_t input_bytes(const Event& event);
/// The bytes with which those fields end, if the event has them as they are: fragments that lie end to end. Else empty.
Piece last_bytes_of_input(const Event& event);
/// Writes those fields at `out`, and returns the place after them.
std::byte* write_input(const Event& event, std::byte* out, bool without_last_bytes = false);

/// The event is a view of `request` and `parts`. Throws `Error` if the columns disagree.
Event decode_request(const v1::ReconstructRequest& request, EventParts& parts);

/// The same for a request whose `Fragments.data` lies apart. The event is also a view of that.
Event decode_request(const v1::ReconstructRequest& request, PieceReader data, EventParts& parts);

/// No fewer than the counts and tables of `result` take in a reply, and up to a fifth more. Here and below, `lent`
/// stands for `result.tracks` unless it is empty.
std::size_t most_reply_bytes(const Result& result, const TrackColumns& lent = {});

/// Overwrites all of `head`.
void encode_head(std::uint64_t id, const Result& result, v1::ReconstructReply& head);
/// Writes the fields that hold the result's tables, of which there are none unless its status is `kOk`. `make_room` is
/// called once with their size, and says where they go.
void write_tables(const Result& result, const TrackColumns& lent,
                  const std::function<std::byte*(std::size_t)>& make_room);

/// Parses all fields of a reply but its tables. Throws `Error` if it does not parse.
void read_head(PieceReader reply, v1::ReconstructReply& head);
/// Overwrites `result` and keeps its memory. Throws `Error` if the columns disagree or hold a value that cannot be. A
/// status from a later release becomes `kFailed`.
void decode_reply(const v1::ReconstructReply& head, PieceReader reply, Result& result);

}  // namespace pixeltrack
