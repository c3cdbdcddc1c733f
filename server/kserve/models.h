// The presets as KServe's models: their names, and how they describe themselves.
//
// Each preset is offered twice. The model with its name ends a call with an error if the event gets no result. SONIC
// would end its whole job at that, so the model NAME-sonic answers OK instead, with empty columns and a status.
#pragma once

#include <memory>
#include <mutex>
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

struct Model {
  inference::ModelMetadataResponse metadata() const;
  inference::ModelConfig config() const;

  std::string name;
  std::string preset;
  bool is_for_sonic = false;
  bool is_listed = true;  ///< a request may name the model either way
  // The places in `inputs()` and `outputs()` of what it lists.
  std::vector<std::size_t> listed_inputs = {};
  std::vector<std::size_t> listed_outputs = {};
};

/// Any thread may call any method.
class Models {
 public:
  explicit Models(const Settings& settings) { offer(settings); }

  /// Replaces all models with those of the presets in `settings`.
  void offer(const Settings& settings);

  /// The presets' own models come first, in the order of `Catalogue::presets`.
  std::shared_ptr<const std::vector<Model>> all() const;
  /// Throws `NotFound`.
  std::shared_ptr<const Model> find(std::string_view name, std::string_view version) const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const std::vector<Model>> models_;
};

}  // namespace pixeltrack::kserve
