// Names and housekeeping for results.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <type_traits>

#include "pixeltrack/result.h"

namespace pixeltrack {

inline constexpr std::array kStatuses = {Status::kOk,     Status::kInvalid, Status::kTooBusy,
                                         Status::kFailed, Status::kExpired, Status::kNoConditions};
inline constexpr int kFaultTypes = static_cast<int>(FaultType::kRepeatedPixel) + 1;

inline constexpr std::array<std::string_view, 7> kGradeNames = {"bad",    "edup",  "dup",        "loose",
                                                                "strict", "tight", "high_purity"};

/// The names in tables and metric labels.
std::string_view name(Status status);
std::string_view name(FaultType type);
std::string_view name(Quality quality);
std::string_view name(Grade grade);

constexpr Quality quality_of(Grade grade) {
  if (grade == Grade::kHighPurity) return Quality::kGood;
  return grade >= Grade::kEdup && grade <= Grade::kLoose ? Quality::kDuplicate : Quality::kBad;
}

/// The grade of a track from a preset without graded cleaning.
constexpr Grade grade_of(Quality quality, bool is_fitted) {
  if (quality == Quality::kDuplicate) return is_fitted ? Grade::kDup : Grade::kEdup;
  return quality == Quality::kGood ? Grade::kHighPurity : Grade::kBad;
}

/// The API's enumerations keep 0 for "unspecified", so their values are the engine's plus one.
template <class Wire, class Value>
constexpr Wire to_wire(Value value) {
  if constexpr (std::is_enum_v<Value>) {
    return static_cast<Wire>(static_cast<int>(value) + 1);
  } else {
    return value;
  }
}

/// Empties `result` and keeps its memory, unless the last event left most of a large allocation unused.
void reset(Result& result);

/// Gives `track` these hits. If they are more than five, they also go to the end of `result.long_hits`.
void set_hits(Track& track, std::span<const std::uint32_t> hits, Result& result);

/// Into the order that `Result` promises.
void sort_pixels(Result& result);

/// Makes `result` one that holds nothing but why the event has none.
void refuse(Result& result, Status status, std::string_view message);

}  // namespace pixeltrack
