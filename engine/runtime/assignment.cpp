#include "engine/runtime/assignment.h"

#include <algorithm>
#include <cstring>

#include "engine/model/columns.h"
#include "engine/phase1/addresses.h"
#include "engine/runtime/hit_input.h"
#include "engine/runtime/limits.h"
#include "engine/runtime/vertex_products.h"

namespace pixeltrack {
namespace {

/// Copies the words that pass to `out`, which has room for all.
template <class Passes>
Payload copy_words_if(const Payload& payload, std::uint32_t* out, Passes passes) {
  std::uint32_t* next = out;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < payload.words; ++i) {
    std::int32_t word = 0;
    std::memcpy(&word, payload.bytes + i * sizeof(word), sizeof(word));
    *next = word;
    next += passes(word_fields(word));
  }
  return {reinterpret_cast<const std::byte*>(out), static_cast<std::size_t>(next - out)};
}

}  // namespace

HostTables::HostTables(const Conditions& conditions, const Detector& own_detector, const ReconstructionSettings& preset,
                       const Limits& on_event)
    : detector(own_detector),
      settings(preset),
      limits(on_event),
      beam_spot(conditions.beam_spot),
      has_readout(conditions.readout.has_value()),
      cmssw_unpacking(preset.cmssw_unpacking),
      region_map(conditions, preset),
      mask(conditions, preset) {
  for (int layer = 0; layer < detector.layer_count(); ++layer)
    layer_of_module.resize(detector.end_module(layer), layer);
  if (!conditions.readout) return;
  feds = make_fed_set(conditions.readout->feds);
  chip_slots = make_chip_slots(*conditions.readout);
  for (const ModuleGeometry& module : conditions.readout->modules) detector_ids.push_back(module.detector_id);
}

void Assignment::begin(const HostTables& tables, const Event& event, Census* census) {
  tables_ = &tables;
  given_ = &event;
  check_products(event.products, tables.settings);
  check_input(event, tables.detector, tables.has_readout, tables.limits);
  regions_ = Regions(event.regions, tables.settings);
  beam_spot_ = event.beam_spot.value_or(tables.beam_spot);
  payloads_ = {};
  census_ = census;
  if (census != nullptr) {
    census->fed_words = {};
    census->module_hits.assign(census->wants_module_hits && !has_input_hits() && regions_.empty() ? kModules : 0, 0);
  }

  narrowed_ = event;
  Products& wanted = narrowed_.products;
  wanted.hits = (wanted.hits || wanted.track_hits) && !has_input_hits();
  wanted.rejected_tracks |= wanted.least_grade < Grade::kHighPurity;
  wanted.track_details |= tables.settings.links.fishbone_merges;  // see `can_join_vertex`
  if (event.hits && is_narrowed()) choose_hits(*event.hits);
}

void Assignment::choose_hits(const HitInput& hits) {
  given_row_.clear();
  for (std::uint32_t row = 0; row < hits.module.size(); ++row) {
    if (tables_->mask.covers(hits.module[row])) continue;
    const InputHit hit = row_of(hits, row, beam_spot_);
    if (regions_.empty() || regions_.reach(hit.x, hit.y, hit.z, tables_->settings)) given_row_.push_back(row);
  }
  hits_.clear();
  hits_.from_beam_spot = hits.from_beam_spot;
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    if (column.value(hits).empty()) return;
    for (const std::uint32_t row : given_row_) column.value(hits_).push_back(column.value(hits)[row]);
  });
  narrowed_.hits = hits_.view();
}

const Payloads& Assignment::take_payloads(FaultCounts& faults) {
  if (has_input_hits()) return payloads_;
  const NeededLinks needed =
      regions_.empty() ? NeededLinks{tables_->feds} : tables_->region_map.links_for(regions_, beam_spot_);
  payloads_ = find_payloads(given_->fragments, needed.feds, tables_->cmssw_unpacking, faults);
  check_limit(Limit::kWords, payloads_.words, tables_->limits);
  if (census_ != nullptr) std::ranges::transform(payloads_.of_fed, census_->fed_words.begin(), &Payload::words);
  if (is_narrowed()) choose_words(needed);
  return payloads_;
}

void Assignment::choose_words(const NeededLinks& needed) {
  const ModuleMask& mask = tables_->mask;
  const FedSet narrowed = regions_.empty() ? mask.feds() : needed.feds;
  std::size_t room = 0;
  for (int fed = 0; fed < kMaxFeds; ++fed) room += narrowed[fed] ? payloads_.of_fed[fed].words : 0;
  words_.resize(std::max(words_.size(), room));
  std::uint32_t* next = words_.data();
  for (int fed = 0; fed < kMaxFeds; ++fed) {
    if (!narrowed[fed]) continue;
    Payload& payload = payloads_.of_fed[fed];
    payloads_.words -= static_cast<std::int64_t>(payload.words);
    if (!regions_.empty()) {
      const std::uint64_t links = needed.of_fed[fed];
      payload = copy_words_if(payload, next, [links](const auto& word) { return links >> word.link & 1; });
    }
    if (mask.feds()[fed]) {
      const std::uint32_t* const masked = mask.chips_of(fed).data();
      payload = copy_words_if(payload, next, [masked](const auto& word) { return ~masked[word.link] >> word.roc & 1; });
    }
    payloads_.words += static_cast<std::int64_t>(payload.words);
    next += payload.words;
  }
}

void Assignment::report_faults(const FaultCounts& faults, Result& result) const {
  pixeltrack::report_faults(faults, payloads_, tables_->chip_slots, tables_->cmssw_unpacking, result);
}

bool Assignment::needs_tracks() const {
  const Products& wanted = given_->products;
  return narrowed_.products.track_details || wanted.track_hits || wanted.vertex_positions || !regions_.empty() ||
         tables_->settings.classifier.has_weights || (has_input_hits() && is_narrowed());
}

void Assignment::finish(Result& result) const {
  const Products& wanted = given_->products;
  result.beam_spot = beam_spot_;
  result.field = tables_->settings.field;
  result.counts.bunch_crossing = payloads_.bunch_crossing;
  if (has_input_hits()) report_hits(result);
  // A vertex's position comes from all its tracks, also from those that lie outside the regions.
  if (wanted.vertex_positions) fit_vertex_positions(result);
  drop_unwanted_tracks(result);
  if (wanted.track_details) {
    find_nearest_vertices(tables_->settings.vertices, result);
  } else if (narrowed_.products.track_details) {
    for (Track& track : result.tracks) track.layers = 0;
  }
  if (wanted.track_hits) list_track_hits(result);
  if (!wanted.hits) result.hits.clear();
}

/// Hits that were the input are all reported, under the numbers of their rows.
void Assignment::report_hits(Result& result) const {
  const HitInput hits = given_->hits.value_or(HitInput());
  const Products& wanted = given_->products;
  report_input_hits(hits, wanted.hits || wanted.track_hits, tables_->detector, beam_spot_, result);
  if (!is_narrowed()) return;
  std::ranges::fill(result.layer_hits, 0);
  for (const std::uint32_t module : hits.module) ++result.layer_hits[tables_->layer_of_module[module]];
  for (Track& track : result.tracks) {
    for (int i = 0; i < track.hit_count; ++i) track.hits[i] = given_row_[track.hits[i]];
  }
  for (std::uint32_t& hit : result.long_hits) hit = given_row_[hit];
}

void Assignment::drop_unwanted_tracks(Result& result) const {
  const Products& wanted = given_->products;
  // To serve a least grade, the back end has reported all rejected tracks.
  const bool has_lower_grades = wanted.rejected_tracks != narrowed_.products.rejected_tracks;
  if (!has_lower_grades && regions_.empty() && !tables_->settings.classifier.has_weights) return;
  result.counts.tracks = 0;
  // The hits of long tracks lie in the order of the tracks, so they move up as the tracks do.
  std::size_t kept = 0;
  std::uint32_t long_hits = 0;
  for (Track track : result.tracks) {
    const bool is_good = track.quality == Quality::kGood;
    const bool is_inside = regions_.empty() || regions_.hold(track);
    result.counts.tracks += is_good && is_inside ? 1 : 0;
    // A good track outside the regions is never returned, so it does not count among the n-tuplets either.
    result.counts.ntuplets -= is_good && !is_inside ? 1 : 0;
    const bool is_wanted = (is_inside && track.grade >= wanted.least_grade) || (!is_good && wanted.rejected_tracks);
    if (!is_wanted) continue;
    if (track.long_hits_end > 0) {
      const std::uint32_t first = std::exchange(track.long_hits_begin, long_hits);
      for (std::uint32_t i = first; i < track.long_hits_end; ++i) result.long_hits[long_hits++] = result.long_hits[i];
      track.long_hits_end = long_hits;
    }
    result.tracks[kept++] = track;
  }
  result.tracks.resize(kept);
  result.long_hits.resize(long_hits);
}

void Assignment::list_track_hits(Result& result) const {
  std::vector<bool> is_on_track(result.hits.size());
  for (const Track& track : result.tracks) {
    for (const std::uint32_t hit : result.hits_of(track)) is_on_track[hit] = true;
  }
  for (std::uint32_t number = 0; number < result.hits.size(); ++number) {
    if (!is_on_track[number]) continue;
    const Hit& hit = result.hits[number];
    result.track_hits.push_back({number, tables_->has_readout ? tables_->detector_ids[hit.module] : 0, hit.module,
                                 tables_->layer_of_module[hit.module], hit.x_local, hit.y_local, hit.var_x, hit.var_y,
                                 hit.x, hit.y, hit.z});
  }
}

}  // namespace pixeltrack
