// An event's good tracks as the columns of a reply. A device writes these, and the server then only copies each column.
// They are the stored columns of `columns::kTracks.fixed`, with the entries of those columns' wire types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/model/portable.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

struct TrackColumns {
  /// By the number of the column's field in a message.
  enum Column : std::uint8_t {
    kPhi = 1,
    kTip,
    kQOverPt,
    kCotTheta,
    kZip,
    kCovariance,
    kChi2,
    kFitted,
    kQuality,
    kVertex,
    kHitCount,
    kHits
  };

  static constexpr int kCovarianceWords = sizeof(Track::covariance) / sizeof(float);
  /// The columns lie one after another, each with room for the longest entries. `kFitted` has a byte for each track,
  /// but room for a word, so that all columns stay aligned.
  static constexpr int kWordsPerTrack = kHits - 2 + kCovarianceWords + Track::kMaxHits;

  static PIXELTRACK_HD int first_word(int column, int count) {
    return (column - kPhi + (column > kCovariance ? kCovarianceWords - 1 : 0)) * count;
  }

  bool empty() const { return count == 0; }
  /// The entries of one column.
  std::span<const std::byte> bytes(int column) const;
  std::vector<Track> rows() const;

  const std::int32_t* words = nullptr;
  int count = 0;  ///< of tracks
  int hits = 0;   ///< of all tracks together
};

}  // namespace pixeltrack
