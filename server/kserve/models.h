// The presets as KServe's models: their names, and how they describe themselves.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/settings.h"
#include "inference/inference.pb.h"
#include "pixeltrack/error.h"

namespace pixeltrack::kserve {

/// A request names a model, version or repository that there is not.
class NotFound : public Error {
 public:
  using Error::Error;
};

/// A client's text for an error: short, and harmless in a log.
std::string quoted_name(std::string_view text);

class Models {
 public:
  explicit Models(const Settings& settings);

  /// In the order of `Catalogue::presets`.
  const std::vector<std::string>& names() const { return names_; }
  /// The places in `outputs()` of what a model lists. `model` is a place in `names()`.
  const std::vector<std::size_t>& listed_outputs(std::size_t model) const { return listed_outputs_[model]; }

  /// Nothing if there is such a model.
  std::optional<std::string> why_not_found(std::string_view name, std::string_view version) const;

  // These throw `NotFound`.
  /// The place in `names()`.
  std::size_t find(std::string_view name, std::string_view version) const;
  inference::ModelMetadataResponse metadata(std::string_view name, std::string_view version) const;
  inference::ModelConfig config(std::string_view name, std::string_view version) const;

 private:
  KserveSettings settings_;
  std::vector<std::string> names_;
  std::vector<std::vector<std::size_t>> listed_outputs_;
};

}  // namespace pixeltrack::kserve
