#include "proto/messages.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/model/results.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/columns.h"

namespace pixeltrack {
namespace {

static_assert(to_wire<int>(Status::kOk) == v1::STATUS_OK && to_wire<int>(kStatuses.back()) == v1::Status_MAX);
static_assert(kFaultTypes == v1::FaultType_MAX && to_wire<int>(Quality::kBad) == v1::Quality_MAX);

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are names
#define COLUMN(Row, Table, name) Column(#Table "." #name, &Row::name, &v1::Table::name, &v1::Table::mutable_##name)

constexpr std::tuple kFaultColumns = {COLUMN(Fault, Faults, fed), COLUMN(Fault, Faults, type),
                                      COLUMN(Fault, Faults, count)};

/// Without the covariance and the hits, which have several entries for each track.
constexpr std::tuple kTrackColumns = {COLUMN(Track, Tracks, phi),       COLUMN(Track, Tracks, tip),
                                      COLUMN(Track, Tracks, q_over_pt), COLUMN(Track, Tracks, cot_theta),
                                      COLUMN(Track, Tracks, zip),       COLUMN(Track, Tracks, chi2),
                                      COLUMN(Track, Tracks, fitted),    COLUMN(Track, Tracks, quality),
                                      COLUMN(Track, Tracks, vertex),    COLUMN(Track, Tracks, hit_count)};

constexpr std::tuple kVertexColumns = {COLUMN(Vertex, Vertices, z), COLUMN(Vertex, Vertices, weight),
                                       COLUMN(Vertex, Vertices, chi2), COLUMN(Vertex, Vertices, ndof),
                                       COLUMN(Vertex, Vertices, pt2)};

constexpr std::tuple kHitColumns = {COLUMN(Hit, Hits, module), COLUMN(Hit, Hits, x_local), COLUMN(Hit, Hits, y_local),
                                    COLUMN(Hit, Hits, var_x),  COLUMN(Hit, Hits, var_y),   COLUMN(Hit, Hits, x),
                                    COLUMN(Hit, Hits, y),      COLUMN(Hit, Hits, z),       COLUMN(Hit, Hits, iphi),
                                    COLUMN(Hit, Hits, charge), COLUMN(Hit, Hits, size_x),  COLUMN(Hit, Hits, size_y)};

constexpr std::tuple kPixelColumns = {COLUMN(Pixel, Pixels, module), COLUMN(Pixel, Pixels, row),
                                      COLUMN(Pixel, Pixels, column), COLUMN(Pixel, Pixels, adc),
                                      COLUMN(Pixel, Pixels, charge), COLUMN(Pixel, Pixels, hit)};

#undef COLUMN

constexpr std::size_t kCovarianceSize = std::tuple_size_v<decltype(Track::covariance)>;

std::size_t sum(const Packed<std::uint32_t>& column) {
  return std::accumulate(column.begin(), column.end(), std::size_t{0});
}

void encode_counts(const Counts& counts, v1::Counts& message) {
  message.set_modules(counts.modules);
  message.set_words(counts.words);
  message.set_hits(counts.hits);
  message.set_ntuplets(counts.ntuplets);
  message.set_tracks(counts.tracks);
  message.set_vertices(counts.vertices);
  message.set_errors(counts.errors);
}

Counts decode_counts(const v1::Counts& message) {
  return {.modules = message.modules(),
          .words = message.words(),
          .hits = message.hits(),
          .ntuplets = message.ntuplets(),
          .tracks = message.tracks(),
          .vertices = message.vertices(),
          .errors = message.errors()};
}

void encode_tracks(const std::vector<Track>& tracks, v1::Tracks& table) {
  encode_table(kTrackColumns, tracks, table);
  float* covariance = extend(*table.mutable_covariance(), tracks.size() * kCovarianceSize);
  // Copying all five places and stepping on by the count saves a loop of unpredictable length for each track.
  std::uint32_t* hits = extend(*table.mutable_hits(), tracks.size() * Track::kMaxHits);
  for (const Track& track : tracks) {
    std::memcpy(covariance, track.covariance.data(), sizeof(track.covariance));
    std::memcpy(hits, track.hits.data(), sizeof(track.hits));
    covariance += kCovarianceSize;
    hits += track.hit_count;
  }
  table.mutable_hits()->Truncate(static_cast<int>(sum(table.hit_count())));
}

void decode_tracks(const v1::Tracks& table, std::vector<Track>& tracks) {
  decode_table(kTrackColumns, table, tracks);
  expect_length("Tracks.covariance", table.covariance_size(), tracks.size() * kCovarianceSize);
  expect_length("Tracks.hits", table.hits_size(), sum(table.hit_count()));
  auto covariance = table.covariance().begin();
  auto hits = table.hits().begin();
  for (Track& track : tracks) {
    if (track.hit_count > Track::kMaxHits) throw Error(fmt::format("a track has {} hits", track.hit_count));
    if (track.quality > Quality::kBad) throw Error(fmt::format("a track has quality {}", to_wire<int>(track.quality)));
    std::copy_n(covariance, kCovarianceSize, track.covariance.begin());
    std::copy_n(hits, track.hit_count, track.hits.begin());
    covariance += kCovarianceSize;
    hits += track.hit_count;
  }
}

void expect_row(std::string_view column, std::int64_t row, std::int64_t rows) {
  if (row < -1 || row >= rows) throw Error(fmt::format("{} points to row {} of {}", column, row, rows));
}

/// Users index one table with another's columns, so none of those may point outside.
void check_references(const Result& result) {
  expect_length("Vertices.z", result.vertices.size(), result.counts.vertices);
  if (!result.hits.empty()) expect_length("Hits.module", result.hits.size(), result.counts.hits);
  for (const Track& track : result.tracks) {
    expect_row("Tracks.vertex", track.vertex, result.counts.vertices);
    for (int i = 0; i < track.hit_count; ++i) expect_row("Tracks.hits", track.hits[i], result.counts.hits);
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
  expect_length("Fragments.size", table.size_size(), table.fed_size());
  if (const std::size_t total = sum(table.size()); total != data.left()) {
    throw Error(fmt::format("Fragments.size adds up to {} bytes, but Fragments.data has {}", total, data.left()));
  }
  fragments.clear();
  copies.clear();
  for (int i = 0; i < table.fed_size(); ++i) fragments.push_back({table.fed(i), data.view(table.size(i), copies)});

  const v1::Products& products = request.products();
  Event event = {.fragments = fragments, .products = {products.hits(), products.pixels(), products.rejected_tracks()}};
  if (request.has_beam_spot()) {
    event.beam_spot = BeamSpot{request.beam_spot().x(), request.beam_spot().y(), request.beam_spot().z()};
  }
  return event;
}

std::size_t most_reply_bytes(const Result& result) {
  constexpr std::size_t kCountsAndTags = 512;
  constexpr std::size_t kTrackBytes = row_bytes(kTrackColumns) + sizeof(Track::covariance) + sizeof(Track::hits);
  return kCountsAndTags + result.faults.size() * row_bytes(kFaultColumns) + result.tracks.size() * kTrackBytes +
         result.vertices.size() * row_bytes(kVertexColumns) + result.hits.size() * row_bytes(kHitColumns) +
         result.pixels.size() * row_bytes(kPixelColumns);
}

void encode_reply(std::uint64_t id, const Result& result, v1::ReconstructReply& reply) {
  // Clear() frees the tables, so a reply that fills them again overwrites them instead.
  if (result.status != Status::kOk) reply.Clear();
  reply.set_id(id);
  reply.set_status(to_wire<v1::Status>(result.status));
  reply.set_message(result.message);
  if (result.status != Status::kOk) return;
  encode_counts(result.counts, *reply.mutable_counts());
  encode_table(kFaultColumns, result.faults, *reply.mutable_faults());
  encode_tracks(result.tracks, *reply.mutable_tracks());
  encode_table(kVertexColumns, result.vertices, *reply.mutable_vertices());
  encode_table(kHitColumns, result.hits, *reply.mutable_hits());
  encode_table(kPixelColumns, result.pixels, *reply.mutable_pixels());
}

void decode_reply(const v1::ReconstructReply& reply, Result& result) {
  const int status = reply.status();
  if (status < v1::STATUS_OK || status > v1::Status_MAX) {
    refuse(result, Status::kFailed, fmt::format("unknown status {}: {}", status, reply.message()));
    return;
  }
  reset(result);
  result.status = from_wire<Status>(status, "status");
  result.message = reply.message();
  if (result.status != Status::kOk) return;
  result.counts = decode_counts(reply.counts());
  decode_table(kFaultColumns, reply.faults(), result.faults);
  decode_tracks(reply.tracks(), result.tracks);
  decode_table(kVertexColumns, reply.vertices(), result.vertices);
  decode_table(kHitColumns, reply.hits(), result.hits);
  decode_table(kPixelColumns, reply.pixels(), result.pixels);
  check_references(result);
}

}  // namespace pixeltrack
