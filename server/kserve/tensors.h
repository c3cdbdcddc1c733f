// The inputs and outputs of every model. The metadata, the configuration and the codec all follow from these.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/model/server_settings.h"
#include "inference/inference.pb.h"
#include "server/codec.h"

namespace pixeltrack::kserve {

/// In a shape: any length.
inline constexpr std::int64_t kAny = -1;

/// Whether a model's metadata and configuration list a tensor. A request may name the tensor either way.
struct Listing {
  bool KserveSettings::*setting = nullptr;  ///< decides, unless it is null
  bool without_setting = true;
  bool only_for_long_tracks = false;  ///< only the models whose tracks can have more than five hits list it
  bool only_for_sonic = false;        ///< only the models NAME-sonic list it
};

/// SONIC sends every listed input and asks for every listed output, so a released model must not list a new tensor.
inline constexpr Listing kNeverListed = {.without_setting = false};

struct Tensor {
  /// Such as "FP32".
  std::string datatype() const;
  bool is_listed(const KserveSettings& settings, bool has_long_tracks, bool is_for_sonic) const {
    if ((listing.only_for_long_tracks && !has_long_tracks) || (listing.only_for_sonic && !is_for_sonic)) return false;
    return listing.setting != nullptr ? settings.*listing.setting : listing.without_setting;
  }

  std::string name;
  inference::DataType type;
  std::vector<std::int64_t> shape;  ///< only the first may be `kAny`
  std::size_t row_bytes;            ///< for each step in the first dimension
  Listing listing = {};
};

struct Output : Tensor {
  bool Products::*needs = nullptr;
  /// These also take the verdict on an event without a result, whose tables are empty and whose pointers may be null.
  std::function<std::size_t(const Verdict&)> rows;
  std::function<void(const Verdict&, std::byte*)> write;
  bool stops_at_five_hits = false;  ///< so it tells only a part of the truth about a longer track
  bool needs_track_details = false;
};

/// Places in `inputs()`. A column of hits is at `kFromBeamSpot` plus its field's number in `columns::kHitInput`.
enum Input { kRaw, kEventId, kBeamSpot, kRegions, kStopAfterHits, kFromBeamSpot };
inline constexpr std::size_t kInputs = kFromBeamSpot + 1 + std::tuple_size_v<decltype(columns::kHitInput)>;

const std::array<Tensor, kInputs>& inputs();
const std::vector<Output>& outputs();

}  // namespace pixeltrack::kserve
