#include "engine/model/results.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace pixeltrack {
namespace {

template <class T>
void clear_or_free(std::vector<T>& rows) {
  constexpr std::size_t kAlwaysKeptBytes = 2 << 20;
  if (rows.capacity() * sizeof(T) > kAlwaysKeptBytes && rows.size() < rows.capacity() / 8) {
    rows = std::vector<T>();
  }
  rows.clear();
}

}  // namespace

std::string_view name(Status status) {
  constexpr std::array<std::string_view, kStatuses.size()> kNames = {"ok",     "invalid", "too_busy",
                                                                     "failed", "expired", "no_conditions"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::string_view name(FaultType type) {
  constexpr std::array<std::string_view, kFaultTypes> kNames = {
      "malformed_fragment", "crc_error",   "repeated_fragment", "wrong_fed_id",       "wrong_length",
      "error_word",         "bad_address", "unconnected_chip",  "pixel_outside_chip", "repeated_pixel"};
  return kNames.at(static_cast<std::size_t>(type));
}

std::string_view name(Quality quality) {
  constexpr std::array<std::string_view, 3> kNames = {"good", "duplicate", "bad"};
  return kNames.at(static_cast<std::size_t>(quality));
}

std::string_view name(Grade grade) {
  return kGradeNames.at(static_cast<std::size_t>(grade));
}

void reset(Result& result) {
  result.status = Status::kOk;
  result.message.clear();
  result.counts = {};
  clear_or_free(result.faults);
  clear_or_free(result.tracks);
  clear_or_free(result.vertices);
  clear_or_free(result.hits);
  clear_or_free(result.pixels);
  clear_or_free(result.long_hits);
  result.beam_spot = {};
  result.field = 0;
  result.layer_hits.clear();
  clear_or_free(result.track_hits);
  clear_or_free(result.vertex_positions);
  clear_or_free(result.fed_errors);
  result.silent_feds.clear();
}

void set_hits(Track& track, std::span<const std::uint32_t> hits, Result& result) {
  track.hit_count = std::min<std::size_t>(hits.size(), Track::kMaxHits);
  std::fill(std::copy_n(hits.begin(), track.hit_count, track.hits.begin()), track.hits.end(), 0);
  track.long_hits_begin = track.long_hits_end = 0;
  if (hits.size() <= Track::kMaxHits) return;
  track.long_hits_begin = result.long_hits.size();
  result.long_hits.insert(result.long_hits.end(), hits.begin(), hits.end());
  track.long_hits_end = result.long_hits.size();
}

void sort_pixels(Result& result) {
  std::sort(result.pixels.begin(), result.pixels.end(), [](const Pixel& a, const Pixel& b) {
    return std::tie(a.module, a.column, a.row) < std::tie(b.module, b.column, b.row);
  });
}

void refuse(Result& result, Status status, std::string_view message) {
  reset(result);
  result.status = status;
  result.message = message;
}

}  // namespace pixeltrack
