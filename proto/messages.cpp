#include "proto/messages.h"

#include <numeric>
#include <tuple>

#include "engine/model/cold_memory.h"
#include "engine/model/results.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/columns.h"

namespace pixeltrack {
namespace {

static_assert(to_wire<int>(Status::kOk) == v1::STATUS_OK && to_wire<int>(kStatuses.back()) == v1::Status_MAX);
static_assert(kFaultTypes == v1::FaultType_MAX && to_wire<int>(Quality::kBad) == v1::Quality_MAX);

static_assert(to_wire<int>(Grade::kHighPurity) == v1::Grade_MAX);

/// The size of a packed column in its message. Protobuf leaves an empty column out.
std::size_t column_field_bytes(int number, std::size_t content) {
  return content > 0 ? field_bytes(number, content) : 0;
}

std::size_t hit_columns_bytes(const HitInput& hits) {
  std::size_t bytes = 0;
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    bytes += column_field_bytes(column.number, column.value(hits).size_bytes());
  });
  return bytes;
}

/// The sizes of the parts of a `v1::Fragments`.
struct FragmentBytes {
  explicit FragmentBytes(std::span<const Fragment> fragments) : column(fragments.size() * sizeof(std::uint32_t)) {
    for (const Fragment& fragment : fragments) data += fragment.bytes.size();
  }
  std::size_t whole() const {
    return field_bytes(v1::Fragments::kFedFieldNumber, column) + field_bytes(v1::Fragments::kSizeFieldNumber, column) +
           field_bytes(v1::Fragments::kDataFieldNumber, data);
  }

  std::size_t column;  ///< `fed` or `size`
  std::size_t data = 0;
};

std::byte* write_fragments(std::span<const Fragment> fragments, std::byte* out, bool without_data) {
  const FragmentBytes bytes(fragments);
  const auto write_number = [&out](std::uint32_t number) {
    out = write_bytes(std::as_bytes(std::span(&number, 1)), out);
  };
  out = start_field(v1::ReconstructRequest::kFragmentsFieldNumber, bytes.whole(), out);
  out = start_field(v1::Fragments::kFedFieldNumber, bytes.column, out);
  for (const Fragment& fragment : fragments) write_number(fragment.fed);
  out = start_field(v1::Fragments::kSizeFieldNumber, bytes.column, out);
  for (const Fragment& fragment : fragments) write_number(fragment.bytes.size());
  out = start_field(v1::Fragments::kDataFieldNumber, bytes.data, out);
  if (without_data) return out;
  StreamingCopier copier;
  for (const Fragment& fragment : fragments) out = copier.copy(fragment.bytes, out);
  return out;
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

template <template <class, class> class Coder, class AnyResult>
auto coder_of_tracks(AnyResult& result) {
  return Coder<std::remove_const_t<decltype(columns::kTracks)>, Track>(
      columns::kTracks, v1::ReconstructReply::kTracksFieldNumber, result.tracks, result);
}

/// A tuple with a `TableWriter` or a `TableReader` for each table of the result. That of the tracks is given.
template <template <class, class> class Coder, class AnyResult, class TrackCoder>
auto coders_of(AnyResult& result, TrackCoder of_tracks) {
  const auto coder = [&]<class Table>(const Table& table, int number, auto& rows) {
    return Coder<Table, std::ranges::range_value_t<decltype(rows)>>(table, number, rows, result);
  };
  using Reply = v1::ReconstructReply;
  return std::tuple(coder(columns::kFaults, Reply::kFaultsFieldNumber, result.faults), std::move(of_tracks),
                    coder(columns::kVertices, Reply::kVerticesFieldNumber, result.vertices),
                    coder(columns::kHits, Reply::kHitsFieldNumber, result.hits),
                    coder(columns::kPixels, Reply::kPixelsFieldNumber, result.pixels),
                    coder(columns::kTrackHits, Reply::kTrackHitsFieldNumber, result.track_hits),
                    coder(columns::kVertexPositions, Reply::kVertexPositionsFieldNumber, result.vertex_positions),
                    coder(columns::kFedErrors, Reply::kFedErrorsFieldNumber, result.fed_errors));
}

bool is_table(const WireField& field) {
  using Reply = v1::ReconstructReply;
  return (field.number >= Reply::kFaultsFieldNumber && field.number <= Reply::kPixelsFieldNumber) ||
         field.number == Reply::kTrackHitsFieldNumber || field.number == Reply::kVertexPositionsFieldNumber ||
         field.number == Reply::kFedErrorsFieldNumber;
}

Products decode_products(const v1::Products& message) {
  const int grade = message.least_grade();
  if (!v1::Grade_IsValid(grade)) throw Error(fmt::format("Products.least_grade is {}, which is no Grade", grade));
  return {message.hits(),
          message.pixels(),
          message.rejected_tracks(),
          message.long_tracks(),
          grade == v1::GRADE_UNSPECIFIED ? Grade::kHighPurity : from_wire<Grade>(grade, {}),
          message.track_details(),
          message.track_hits(),
          message.vertex_positions(),
          message.stop_after_hits()};
}

[[noreturn]] void fail_as_no_row(std::string_view column, std::int64_t row, std::int64_t rows) {
  throw Error(fmt::format("{} points to row {} of {}", column, row, rows));
}

void expect_row(std::string_view column, std::int64_t row, std::int64_t rows) {
  if (row < -1 || row >= rows) fail_as_no_row(column, row, rows);
}

void check_track(const Track& track, const Result& result) {
  if (track.grade > Grade::kHighPurity) throw Error(fmt::format("a track has grade {}", to_wire<int>(track.grade)));
  expect_row("Tracks.nearest_vertex", track.nearest_vertex, result.counts.vertices);
  if (track.quality > Quality::kBad) throw Error(fmt::format("a track has quality {}", to_wire<int>(track.quality)));
  expect_row("Tracks.vertex", track.vertex, result.counts.vertices);
  // The unused places in `hits` hold 0, so all five can be tested without a loop of unpredictable length.
  bool are_known = track.long_hits_end == 0;
#pragma GCC unroll 5
  for (const std::uint32_t hit : track.hits) are_known = are_known && hit < result.counts.hits;
  if (are_known) return;
  for (const std::uint32_t hit : result.hits_of(track)) expect_row("Tracks.hits", hit, result.counts.hits);
}

/// Users index tables and arrays with the values of a result, so none of those values may be out of range.
void check_ranges(const Result& result) {
  expect_length({"Vertices", "z"}, result.vertices.size(), result.counts.vertices);
  if (!result.hits.empty()) expect_length({"Hits", "module"}, result.hits.size(), result.counts.hits);
  if (!result.vertex_positions.empty())
    expect_length({"VertexPositions", "x"}, result.vertex_positions.size(), result.counts.vertices);
  for (const Track& track : result.tracks) check_track(track, result);
  for (const Pixel& pixel : result.pixels) expect_row("Pixels.hit", pixel.hit, result.counts.hits);
}

}  // namespace

void encode(const BeamSpot& beam_spot, v1::BeamSpot& message) {
  message.set_x(beam_spot.x);
  message.set_y(beam_spot.y);
  message.set_z(beam_spot.z);
  message.set_sigma_x(beam_spot.sigma_x);
  message.set_sigma_y(beam_spot.sigma_y);
  message.set_sigma_z(beam_spot.sigma_z);
  message.set_dx_dz(beam_spot.dx_dz);
  message.set_dy_dz(beam_spot.dy_dz);
}

BeamSpot decode(const v1::BeamSpot& message) {
  return {message.x(),       message.y(),       message.z(),     message.sigma_x(),
          message.sigma_y(), message.sigma_z(), message.dx_dz(), message.dy_dz()};
}

void encode(const Region& region, v1::Region& message) {
  message.set_eta(region.eta);
  message.set_phi(region.phi);
  message.set_delta_eta(region.delta_eta);
  message.set_delta_phi(region.delta_phi);
  message.mutable_z()->set_min(region.min_z);
  message.mutable_z()->set_max(region.max_z);
}

Region decode(const v1::Region& message) {
  Region region = {message.eta(), message.phi(), message.delta_eta(), message.delta_phi()};
  if (message.has_z()) {
    region.min_z = message.z().min();
    region.max_z = message.z().max();
  }
  return region;
}

void encode_head(const EventLabel& label, const Event& event, v1::ReconstructRequest& head) {
  head.set_id(label.id);
  head.set_run(label.run);
  head.set_lumisection(label.lumisection);
  head.set_event(label.event);

  head.clear_beam_spot();
  if (event.beam_spot) encode(*event.beam_spot, *head.mutable_beam_spot());
  head.clear_regions();
  for (const Region& region : event.regions) encode(region, *head.add_regions());

  v1::Products& products = *head.mutable_products();
  products.set_hits(event.products.hits);
  products.set_pixels(event.products.pixels);
  products.set_rejected_tracks(event.products.rejected_tracks);
  products.set_long_tracks(event.products.long_tracks);
  // The default stays unsaid, so that a server which knows no grades need not confirm it.
  const Grade grade = event.products.least_grade;
  products.set_least_grade(grade == Grade::kHighPurity ? v1::GRADE_UNSPECIFIED : to_wire<v1::Grade>(grade));
  products.set_track_details(event.products.track_details);
  products.set_track_hits(event.products.track_hits);
  products.set_vertex_positions(event.products.vertex_positions);
  products.set_stop_after_hits(event.products.stop_after_hits);

  head.clear_hits();
  if (event.hits) head.mutable_hits()->set_from_beam_spot(event.hits->from_beam_spot);
}

std::size_t input_bytes(const Event& event) {
  const std::size_t hits =
      event.hits ? field_bytes(v1::ReconstructRequest::kHitsFieldNumber, hit_columns_bytes(*event.hits)) : 0;
  return hits + (event.fragments.empty() ? 0
                                         : field_bytes(v1::ReconstructRequest::kFragmentsFieldNumber,
                                                       FragmentBytes(event.fragments).whole()));
}

Piece last_bytes_of_input(const Event& event) {
  const auto are_apart = [](const Fragment& a, const Fragment& b) {
    return a.bytes.data() + a.bytes.size() != b.bytes.data();
  };
  const std::span<const Fragment> all = event.fragments;
  if (event.hits || all.empty() || std::ranges::adjacent_find(all, are_apart) != all.end()) return {};
  return {all.front().bytes.data(), FragmentBytes(all).data};
}

std::byte* write_input(const Event& event, std::byte* out, bool without_last_bytes) {
  if (!event.fragments.empty()) out = write_fragments(event.fragments, out, without_last_bytes);
  if (!event.hits) return out;
  // The head has this field too, and a parser merges the two.
  out = start_field(v1::ReconstructRequest::kHitsFieldNumber, hit_columns_bytes(*event.hits), out);
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    const Piece bytes = std::as_bytes(column.value(*event.hits));
    if (!bytes.empty()) out = write_bytes(bytes, start_field(column.number, bytes.size(), out));
  });
  return out;
}

Event decode_request(const v1::ReconstructRequest& request, EventParts& parts) {
  const Piece whole = std::as_bytes(std::span(request.fragments().data()));
  return decode_request(request, PieceReader({&whole, 1}), parts);
}

Event decode_request(const v1::ReconstructRequest& request, PieceReader data, EventParts& parts) {
  const v1::Fragments& table = request.fragments();
  expect_length({"Fragments", "size"}, table.size_size(), table.fed_size());
  const std::size_t total = std::accumulate(table.size().begin(), table.size().end(), std::size_t{0});
  if (total != data.left()) {
    throw Error(fmt::format("Fragments.size adds up to {} bytes, but Fragments.data has {}", total, data.left()));
  }
  parts.fragments.clear();
  parts.regions.clear();
  parts.copies.clear();
  for (int i = 0; i < table.fed_size(); ++i)
    parts.fragments.push_back({table.fed(i), data.view(table.size(i), parts.copies)});
  for (const v1::Region& region : request.regions()) parts.regions.push_back(decode(region));

  Event event = {
      .fragments = parts.fragments, .products = decode_products(request.products()), .regions = parts.regions};
  if (request.has_beam_spot()) event.beam_spot = decode(request.beam_spot());
  if (request.has_hits()) event.hits = decode_hits(request.hits());
  return event;
}

std::size_t most_reply_bytes(const Result& result, const TrackColumns& lent) {
  constexpr std::size_t kCountsAndTags = 1024;
  return kCountsAndTags + result.faults.size() * most_row_bytes(columns::kFaults) +
         (result.tracks.size() + lent.count) * most_row_bytes(columns::kTracks) +
         result.long_hits.size() * sizeof(std::uint32_t) + result.vertices.size() * most_row_bytes(columns::kVertices) +
         result.hits.size() * most_row_bytes(columns::kHits) + result.pixels.size() * most_row_bytes(columns::kPixels) +
         result.track_hits.size() * most_row_bytes(columns::kTrackHits) +
         result.vertex_positions.size() * most_row_bytes(columns::kVertexPositions) +
         result.fed_errors.size() * most_row_bytes(columns::kFedErrors) +
         result.silent_feds.size() * sizeof(std::uint32_t);
}

void encode_head(std::uint64_t id, const Result& result, v1::ReconstructReply& head) {
  head.Clear();
  head.set_id(id);
  head.set_status(to_wire<v1::Status>(result.status));
  head.set_message(result.message);
  if (result.status != Status::kOk) return;
  encode_counts(result.counts, *head.mutable_counts());
  encode(result.beam_spot, *head.mutable_beam_spot());
  head.set_field(result.field);
  head.mutable_layer_hits()->Add(result.layer_hits.begin(), result.layer_hits.end());
  head.mutable_silent_feds()->Add(result.silent_feds.begin(), result.silent_feds.end());
}

void write_tables(const Result& result, const TrackColumns& lent,
                  const std::function<std::byte*(std::size_t)>& make_room) {
  if (result.status != Status::kOk) {
    make_room(0);
    return;
  }
  const auto write = [&](const auto& tables) {
    std::byte* out = make_room(std::apply([](const auto&... table) { return (table.size() + ...); }, tables));
    columns::for_each(tables, [&](const auto& table) { out = table.write(out); });
  };
  if (lent.empty()) return write(coders_of<TableWriter>(result, coder_of_tracks<TableWriter>(result)));
  write(coders_of<TableWriter>(result, TrackColumnsWriter(v1::ReconstructReply::kTracksFieldNumber, lent)));
}

void read_head(PieceReader reply, v1::ReconstructReply& head) {
  std::string fields;
  kReplyPicker.offer(reply, fields, is_table);
  kReplyPicker.expect_to_parse(head.ParseFromString(fields));
}

void decode_reply(const v1::ReconstructReply& head, PieceReader reply, Result& result) {
  const int status = head.status();
  if (status < v1::STATUS_OK || status > v1::Status_MAX) {
    refuse(result, Status::kFailed, fmt::format("unknown status {}: {}", status, head.message()));
    return;
  }
  reset(result);
  result.status = from_wire<Status>(status, {"ReconstructReply", "status"});
  result.message = head.message();
  if (result.status != Status::kOk) return;
  decode_counts(head.counts(), result.counts);
  result.beam_spot = decode(head.beam_spot());
  result.field = head.field();
  result.layer_hits.assign(head.layer_hits().begin(), head.layer_hits().end());
  result.silent_feds.assign(head.silent_feds().begin(), head.silent_feds().end());
  auto tables = coders_of<TableReader>(result, coder_of_tracks<TableReader>(result));
  std::string none;
  kReplyPicker.offer(reply, none, [&](const WireField& field) {
    std::apply([&](auto&... table) { (table.offer(field), ...); }, tables);
    return true;
  });
  std::apply([](auto&... table) { (table.read(), ...); }, tables);
  check_ranges(result);
  if (result.tracks.size() == result.counts.tracks) return;
  // Release 0.1 sends no grades.
  for (Track& track : result.tracks) {
    if (track.grade == Grade::kHighPurity) track.grade = grade_of(track.quality, track.fitted);
  }
}

}  // namespace pixeltrack
