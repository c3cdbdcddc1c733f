// The histograms of `--histogram` (docs/formats.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// Not thread-safe.
class Histograms {
 public:
  Histograms();

  /// `result` must hold hits and pixels.
  void fill(const Result& result);
  /// Throws `Error`.
  void write(const std::filesystem::path& file) const;

 private:
  class Histogram {
   public:
    Histogram(int bins, double low, double high) : low_(low), high_(high), counts_(bins + 2) {}
    void fill(double value);
    std::string format() const;

   private:
    double low_;
    double high_;
    std::vector<std::uint64_t> counts_;  ///< with underflow and overflow
  };

  /// Fills the histogram with what `value` gives for each row.
  template <class Rows, class Value>
  void fill(std::string_view name, const Rows& rows, Value value);
  void fill_hits(const std::vector<Hit>& hits);
  void fill_tracks(const std::vector<Track>& tracks);

  std::map<std::string_view, Histogram> histograms_;
};

}  // namespace pixeltrack
