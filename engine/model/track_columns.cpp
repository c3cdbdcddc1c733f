#include "engine/model/track_columns.h"

#include <algorithm>
#include <cstring>

namespace pixeltrack {

std::span<const std::byte> TrackColumns::bytes(int column) const {
  const std::size_t length = column == kHits ? hits : column == kCovariance ? kCovarianceWords * count : count;
  const auto all = std::as_bytes(std::span(words + first_word(column, count), length));
  return column == kFitted ? all.first(count) : all;
}

std::vector<Track> TrackColumns::rows() const {
  std::vector<Track> tracks(count);
  const std::int32_t* next_hit = words + first_word(kHits, count);
  for (std::size_t i = 0; i < tracks.size(); ++i) {
    const auto read = [&](Column column, auto& entry) {
      std::memcpy(&entry, &bytes(column)[i * sizeof(entry)], sizeof(entry));
    };
    Track& track = tracks[i];
    read(kPhi, track.phi);
    read(kTip, track.tip);
    read(kQOverPt, track.q_over_pt);
    read(kCotTheta, track.cot_theta);
    read(kZip, track.zip);
    read(kCovariance, track.covariance);
    read(kChi2, track.chi2);
    read(kFitted, track.fitted);
    read(kVertex, track.vertex);
    track.hit_count = words[first_word(kHitCount, count) + i];
    std::copy_n(next_hit, track.hit_count, track.hits.begin());
    next_hit += track.hit_count;
  }
  return tracks;
}

}  // namespace pixeltrack
