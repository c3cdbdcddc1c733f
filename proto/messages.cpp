#include "proto/messages.h"

#include <numeric>

#include "engine/model/results.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/columns.h"

namespace pixeltrack {
namespace {

static_assert(to_wire<int>(Status::kOk) == v1::STATUS_OK && to_wire<int>(kStatuses.back()) == v1::Status_MAX);
static_assert(kFaultTypes == v1::FaultType_MAX && to_wire<int>(Quality::kBad) == v1::Quality_MAX);

void encode_hits(const HitInput& hits, v1::HitInput& message) {
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    column.write(message).Assign(column.value(hits).begin(), column.value(hits).end());
  });
  message.set_from_beam_spot(hits.from_beam_spot);
}

HitInput decode_hits(const v1::HitInput& message) {
  HitInput hits;
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    column.value(hits) = {column.read(message).data(), static_cast<std::size_t>(column.read(message).size())};
  });
  hits.from_beam_spot = message.from_beam_spot();
  return hits;
}

void encode_counts(const Counts& counts, v1::Counts& message) {
  columns::for_each(columns::kCounts.all(), [&](const auto& column) { column.write(message, column.value(counts)); });
}

void decode_counts(const v1::Counts& message, Counts& counts) {
  columns::for_each(columns::kCounts.all(), [&](const auto& column) { column.value(counts) = column.read(message); });
}

/// The message has all hits of every track in one column, where a result keeps those of long tracks apart.
void encode_long_tracks(const Result& result, v1::Tracks& message) {
  message.clear_hit_count();
  message.clear_hits();
  for (const Track& track : result.tracks) {
    const std::span<const std::uint32_t> hits = result.hits_of(track);
    message.add_hit_count(hits.size());
    message.mutable_hits()->Add(hits.begin(), hits.end());
  }
}

/// Completes the tracks that `decode_table` has left with a `hit_count` above five.
void decode_long_tracks(const v1::Tracks& message, Result& result) {
  const std::uint32_t* next = message.hits().data();
  for (Track& track : result.tracks) {
    const std::span hits(next, track.hit_count);
    if (hits.size() > Track::kMaxHits) set_hits(track, hits, result);
    next += hits.size();
  }
}

void expect_row(std::string_view column, std::int64_t row, std::int64_t rows) {
  if (row < -1 || row >= rows) throw Error(fmt::format("{} points to row {} of {}", column, row, rows));
}

/// Users index tables and arrays with the values of a result, so none of those values may be out of range.
void check_ranges(const Result& result) {
  expect_length({"Vertices", "z"}, result.vertices.size(), result.counts.vertices);
  if (!result.hits.empty()) expect_length({"Hits", "module"}, result.hits.size(), result.counts.hits);
  for (const Track& track : result.tracks) {
    if (track.quality > Quality::kBad) throw Error(fmt::format("a track has quality {}", to_wire<int>(track.quality)));
    expect_row("Tracks.vertex", track.vertex, result.counts.vertices);
    for (const std::uint32_t hit : result.hits_of(track)) expect_row("Tracks.hits", hit, result.counts.hits);
  }
  for (const Pixel& pixel : result.pixels) expect_row("Pixels.hit", pixel.hit, result.counts.hits);
}

}  // namespace

void encode_request(const EventLabel& label, const Event& event, v1::ReconstructRequest& request) {
  request.set_id(label.id);
  request.set_run(label.run);
  request.set_lumisection(label.lumisection);
  request.set_event(label.event);

  request.clear_beam_spot();
  if (event.beam_spot) {
    v1::BeamSpot& beam_spot = *request.mutable_beam_spot();
    beam_spot.set_x(event.beam_spot->x);
    beam_spot.set_y(event.beam_spot->y);
    beam_spot.set_z(event.beam_spot->z);
  }

  v1::Products& products = *request.mutable_products();
  products.set_hits(event.products.hits);
  products.set_pixels(event.products.pixels);
  products.set_rejected_tracks(event.products.rejected_tracks);
  products.set_long_tracks(event.products.long_tracks);

  if (event.hits) {
    encode_hits(*event.hits, *request.mutable_hits());
  } else {
    request.clear_hits();
  }

  v1::Fragments& table = *request.mutable_fragments();
  table.Clear();
  for (const Fragment& fragment : event.fragments) {
    table.add_fed(fragment.fed);
    table.add_size(fragment.bytes.size());
    table.mutable_data()->append(reinterpret_cast<const char*>(fragment.bytes.data()), fragment.bytes.size());
  }
}

Event decode_request(const v1::ReconstructRequest& request, std::vector<Fragment>& fragments) {
  const Piece whole = std::as_bytes(std::span(request.fragments().data()));
  Copies none;
  return decode_request(request, PieceReader({&whole, 1}), fragments, none);
}

Event decode_request(const v1::ReconstructRequest& request, PieceReader data, std::vector<Fragment>& fragments,
                     Copies& copies) {
  const v1::Fragments& table = request.fragments();
  expect_length({"Fragments", "size"}, table.size_size(), table.fed_size());
  const std::size_t total = std::accumulate(table.size().begin(), table.size().end(), std::size_t{0});
  if (total != data.left()) {
    throw Error(fmt::format("Fragments.size adds up to {} bytes, but Fragments.data has {}", total, data.left()));
  }
  fragments.clear();
  copies.clear();
  for (int i = 0; i < table.fed_size(); ++i) fragments.push_back({table.fed(i), data.view(table.size(i), copies)});

  const v1::Products& products = request.products();
  Event event = {.fragments = fragments,
                 .products = {products.hits(), products.pixels(), products.rejected_tracks(), products.long_tracks()}};
  if (request.has_beam_spot()) {
    event.beam_spot = BeamSpot{request.beam_spot().x(), request.beam_spot().y(), request.beam_spot().z()};
  }
  if (request.has_hits()) event.hits = decode_hits(request.hits());
  return event;
}

std::size_t most_reply_bytes(const Result& result) {
  constexpr std::size_t kCountsAndTags = 512;
  return kCountsAndTags + result.faults.size() * most_row_bytes(columns::kFaults) +
         result.tracks.size() * most_row_bytes(columns::kTracks) + result.long_hits.size() * sizeof(std::uint32_t) +
         result.vertices.size() * most_row_bytes(columns::kVertices) +
         result.hits.size() * most_row_bytes(columns::kHits) + result.pixels.size() * most_row_bytes(columns::kPixels);
}

void encode_reply(std::uint64_t id, const Result& result, v1::ReconstructReply& reply) {
  // Clear() frees the tables, so a reply that fills them again overwrites them instead.
  if (result.status != Status::kOk) reply.Clear();
  reply.set_id(id);
  reply.set_status(to_wire<v1::Status>(result.status));
  reply.set_message(result.message);
  if (result.status != Status::kOk) return;
  encode_counts(result.counts, *reply.mutable_counts());
  encode_table(columns::kFaults, result.faults, *reply.mutable_faults());
  encode_table(columns::kTracks, result.tracks, *reply.mutable_tracks());
  if (!result.long_hits.empty()) encode_long_tracks(result, *reply.mutable_tracks());
  encode_table(columns::kVertices, result.vertices, *reply.mutable_vertices());
  encode_table(columns::kHits, result.hits, *reply.mutable_hits());
  encode_table(columns::kPixels, result.pixels, *reply.mutable_pixels());
}

void decode_reply(const v1::ReconstructReply& reply, Result& result) {
  const int status = reply.status();
  if (status < v1::STATUS_OK || status > v1::Status_MAX) {
    refuse(result, Status::kFailed, fmt::format("unknown status {}: {}", status, reply.message()));
    return;
  }
  reset(result);
  result.status = from_wire<Status>(status, {"ReconstructReply", "status"});
  result.message = reply.message();
  if (result.status != Status::kOk) return;
  decode_counts(reply.counts(), result.counts);
  decode_table(columns::kFaults, reply.faults(), result.faults);
  decode_table(columns::kTracks, reply.tracks(), result.tracks);
  decode_long_tracks(reply.tracks(), result);
  decode_table(columns::kVertices, reply.vertices(), result.vertices);
  decode_table(columns::kHits, reply.hits(), result.hits);
  decode_table(columns::kPixels, reply.pixels(), result.pixels);
  check_ranges(result);
}

}  // namespace pixeltrack
