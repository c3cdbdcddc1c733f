#include "server/kserve/models.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "server/kserve/tensors.h"

namespace pixeltrack::kserve {
namespace {

constexpr const char* kPlatform = "pixeltrack";
constexpr const char* kSonicEnding = "-sonic";

void describe(const Tensor& tensor, inference::ModelMetadataResponse::TensorMetadata& entry) {
  entry.set_name(tensor.name);
  entry.set_datatype(tensor.datatype());
  entry.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
}

template <class Entry>
Entry& configure(const Tensor& tensor, Entry& entry) {
  entry.set_name(tensor.name);
  entry.set_data_type(tensor.type);
  entry.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  return entry;
}

}  // namespace

std::string quoted_name(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(
      shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return fmt::format("`{}{}`", shown, text.size() > kLongest ? "..." : "");
}

inference::ModelMetadataResponse Model::metadata() const {
  inference::ModelMetadataResponse model;
  model.set_name(name);
  model.add_versions(std::string(kModelVersion));
  model.set_platform(kPlatform);
  for (const std::size_t place : listed_inputs) describe(inputs()[place], *model.add_inputs());
  for (const std::size_t place : listed_outputs) describe(outputs()[place], *model.add_outputs());
  return model;
}

inference::ModelConfig Model::config() const {
  inference::ModelConfig model;
  model.set_name(name);
  model.set_platform(kPlatform);
  for (const std::size_t place : listed_inputs)
    configure(inputs()[place], *model.add_input()).set_optional(place != kRaw);
  for (const std::size_t place : listed_outputs) configure(outputs()[place], *model.add_output());
  return model;
}

void Models::offer(const Settings& settings) {
  const KserveSettings& kserve = settings.server.kserve;
  auto models = std::make_shared<std::vector<Model>>();
  for (const bool for_sonic : {false, true}) {
    const auto add = [&](const std::string& preset, const MethodSettings& method) {
      Model model = {for_sonic ? preset + kSonicEnding : preset, preset, for_sonic,
                     !for_sonic || kserve.list_sonic_models};
      // A preset that is itself named NAME-sonic keeps that name.
      if (std::ranges::count(*models, model.name, &Model::name) > 0) return;
      const auto list = [&](const auto& tensors, std::vector<std::size_t>& places) {
        for (std::size_t i = 0; i < tensors.size(); ++i) {
          if (tensors[i].is_listed(kserve, method.has_long_tracks(), for_sonic)) places.push_back(i);
        }
      };
      list(inputs(), model.listed_inputs);
      list(outputs(), model.listed_outputs);
      models->push_back(std::move(model));
    };
    add(kDefaultPreset, settings.reconstruction);
    for (const Preset& preset : settings.presets) add(preset.name, preset.reconstruction);
  }
  const std::lock_guard lock(mutex_);
  models_ = std::move(models);
}

std::shared_ptr<const std::vector<Model>> Models::all() const {
  const std::lock_guard lock(mutex_);
  return models_;
}

std::shared_ptr<const Model> Models::find(std::string_view name, std::string_view version) const {
  const std::shared_ptr<const std::vector<Model>> models = all();
  const auto found = std::ranges::find(*models, name, &Model::name);
  if (found == models->end()) {
    std::vector<std::string_view> names;
    for (const Model& model : *models) {
      if (model.is_listed) names.push_back(model.name);
    }
    throw NotFound(fmt::format("there is no model {}; the server has {}", quoted_name(name), fmt::join(names, ", ")));
  }
  if (version.empty() || version == kModelVersion) return {models, &*found};
  throw NotFound(fmt::format("the model `{}` has no version {}, only {}", name, quoted_name(version), kModelVersion));
}

}  // namespace pixeltrack::kserve
