// Hits as input, for code that has to keep them: `HitInput` is only a view.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/model/columns.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

/// The members are those of `HitInput`. The columns need not be equally long, since it is the engine that checks them.
struct OwnedHits {
  static OwnedHits copy_of(const HitInput& hits) {
    OwnedHits copy = {.from_beam_spot = hits.from_beam_spot};
    columns::for_each(columns::kHitInput, [&](const auto& column) {
      column.value(copy).assign(column.value(hits).begin(), column.value(hits).end());
    });
    return copy;
  }

  HitInput view() const {
    HitInput hits;
    columns::for_each(columns::kHitInput, [&](const auto& column) { column.value(hits) = column.value(*this); });
    hits.from_beam_spot = from_beam_spot;
    return hits;
  }

  /// Empties the columns, and keeps their memory.
  void clear() {
    columns::for_each(columns::kHitInput, [&](const auto& column) { column.value(*this).clear(); });
  }

  std::vector<std::uint32_t> module = {};
  std::vector<float> x = {};
  std::vector<float> y = {};
  std::vector<float> z = {};
  std::vector<float> var_x = {};
  std::vector<float> var_y = {};
  std::vector<std::int32_t> size_y = {};
  bool from_beam_spot = false;
};

/// The size of all columns together.
inline std::size_t bytes_of_columns(const HitInput& hits) {
  std::size_t bytes = 0;
  columns::for_each(columns::kHitInput, [&](const auto& column) { bytes += column.value(hits).size_bytes(); });
  return bytes;
}

}  // namespace pixeltrack
