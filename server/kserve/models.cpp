#include "server/kserve/models.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/kserve/tensors.h"

namespace pixeltrack::kserve {
namespace {

constexpr const char* kPlatform = "pixeltrack";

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

Models::Models(const Settings& settings) : settings_(settings.server.kserve) {
  const auto add = [&](const std::string& name, const MethodSettings& method) {
    names_.push_back(name);
    std::vector<std::size_t>& listed = listed_outputs_.emplace_back();
    for (std::size_t i = 0; i < outputs().size(); ++i) {
      if (outputs()[i].is_listed(settings_, method.has_long_tracks())) listed.push_back(i);
    }
  };
  add(kDefaultPreset, settings.reconstruction);
  for (const Preset& preset : settings.presets) add(preset.name, preset.reconstruction);
}

std::optional<std::string> Models::why_not_found(std::string_view name, std::string_view version) const {
  if (std::ranges::count(names_, name) == 0) {
    return fmt::format("there is no model {}; the server has {}", quoted_name(name), fmt::join(names_, ", "));
  }
  if (version.empty() || version == kModelVersion) return std::nullopt;
  return fmt::format("the model `{}` has no version {}, only {}", name, quoted_name(version), kModelVersion);
}

std::size_t Models::find(std::string_view name, std::string_view version) const {
  if (const auto cause = why_not_found(name, version)) throw NotFound(*cause);
  return std::ranges::find(names_, name) - names_.begin();
}

inference::ModelMetadataResponse Models::metadata(std::string_view name, std::string_view version) const {
  inference::ModelMetadataResponse model;
  model.set_name(names_[find(name, version)]);
  model.add_versions(std::string(kModelVersion));
  model.set_platform(kPlatform);
  for (const Tensor& input : inputs()) {
    if (input.is_listed(settings_)) describe(input, *model.add_inputs());
  }
  for (const std::size_t place : listed_outputs(find(name, version))) describe(outputs()[place], *model.add_outputs());
  return model;
}

inference::ModelConfig Models::config(std::string_view name, std::string_view version) const {
  inference::ModelConfig model;
  model.set_name(names_[find(name, version)]);
  model.set_platform(kPlatform);
  for (const Tensor& input : inputs()) {
    if (input.is_listed(settings_)) configure(input, *model.add_input()).set_optional(&input != &inputs()[kRaw]);
  }
  for (const std::size_t place : listed_outputs(find(name, version))) configure(outputs()[place], *model.add_output());
  return model;
}

}  // namespace pixeltrack::kserve
