// Takes the finished tracks of the batch's output, and writes them again as `TrackColumns`, which the host sends
// without reading them. One team does a whole event.
#pragma once

#include "engine/kernels/kinds.h"
#include "engine/model/track_columns.h"

namespace pixeltrack::kernels {

struct WriteColumns : ForEachEvent {
  static constexpr const char* kName = "write_columns";
  static bool is_wanted(const Batch& batch) { return batch.track_columns.size > 0; }

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    using Columns = TrackColumns;
    const int count = event.tally->good_tracks;
    const int first = event.tally->first_track;
    if (count == 0 || !batch.has_columns_for(first + count)) return;
    const Span<Track> tracks = {&batch.tracks[first], count};
    const Span<std::int32_t> words = {&batch.track_columns[first * Columns::kWordsPerTrack],
                                      count * Columns::kWordsPerTrack};
    const auto entry = [&](int column, int i)
                           PIXELTRACK_LAMBDA -> std::int32_t& { return words[Columns::first_word(column, count) + i]; };

    // The vertex finder is done with this array.
    const Span<std::int32_t> first_hit = event.vertices.order;
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA { first_hit[i] = tracks[i].hit_count; });
    const int hits = team.scan(first_hit.data, count);
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      const Track& track = tracks[i];
      entry(Columns::kPhi, i) = to_bits(track.phi);
      entry(Columns::kTip, i) = to_bits(track.tip);
      entry(Columns::kQOverPt, i) = to_bits(track.q_over_pt);
      entry(Columns::kCotTheta, i) = to_bits(track.cot_theta);
      entry(Columns::kZip, i) = to_bits(track.zip);
      entry(Columns::kChi2, i) = to_bits(track.chi2);
      reinterpret_cast<std::byte*>(&entry(Columns::kFitted, 0))[i] = static_cast<std::byte>(track.fitted);
      entry(Columns::kQuality, i) = to_wire<std::int32_t>(track.quality);
      entry(Columns::kVertex, i) = track.vertex;
      entry(Columns::kHitCount, i) = track.hit_count;
      for (int h = 0; h < track.hit_count; ++h)
        entry(Columns::kHits, first_hit[i] + h) = static_cast<std::int32_t>(track.hits[h]);
      if (i == 0) event.tally->hits_on_tracks = hits;
    });
    // Word by word, so that neighbouring threads write neighbouring words.
    team.for_each(count * Columns::kCovarianceWords, [&](int i) PIXELTRACK_LAMBDA {
      entry(Columns::kCovariance, i) =
          to_bits(tracks[i / Columns::kCovarianceWords].covariance[i % Columns::kCovarianceWords]);
    });
  }
};

}  // namespace pixeltrack::kernels
