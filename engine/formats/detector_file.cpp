#include "engine/formats/detector_file.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/settings/settings_lists.h"
#include "engine/system/text_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr int kDetectorFileVersion = 1;
constexpr float kMaxDetectorLength = 1e4F;  // cm

class DetectorReader {
 public:
  explicit DetectorReader(const std::filesystem::path& file) : file_(file.string()) {}

  Conditions read(const std::string& text) {
    toml::table root;
    try {
      root = toml::parse(text);
    } catch (const toml::parse_error& error) {
      fail(error.source(), error.description());
    }
    const toml::node& version = needed(root, "version");
    if (version.value_exact<std::int64_t>() != kDetectorFileVersion) {
      fail(version.source(),
           fmt::format("`version` must be {}, the only one that this release reads.", kDetectorFileVersion));
    }
    expect_only(root, {"version", "name", "beam_spot", "layers"});
    read_name(needed(root, "name"));
    BeamSpot spot;
    if (const toml::node* const given = root.get("beam_spot")) {
      const auto [x, y, z] = numbers<3>(*given, "`beam_spot`", kMaxBeamOffset);
      spot = {x, y, z};
    }
    const toml::node& layers = needed(root, "layers");
    if (!layers.is_array_of_tables()) fail(layers.source(), "`layers` is a list: start each entry with `[[layers]]`.");
    for (const toml::node& layer : *layers.as_array()) read_layer(*layer.as_table());
    return {std::move(detector_), std::nullopt, spot};
  }

 private:
  void read_name(const toml::node& name) {
    if (!name.is_string()) fail(name.source(), "`name` must be text in quotes.");
    detector_.name = name.as_string()->get();
    try {
      check_name(detector_.name);
    } catch (const Error& error) {
      fail(name.source(), error.what());
    }
  }

  void read_layer(const toml::table& layer) {
    if (detector_.layer_count() == kMaxLayers)
      fail(layer.source(), fmt::format("a detector has at most {} layers.", kMaxLayers));
    expect_only(layer, {"kind", "modules", "unreliable_sizes"});
    const toml::node& kind = needed(layer, "kind");
    const auto chosen = kind.value_or(std::string_view());
    if (chosen != "barrel" && chosen != "disk") fail(kind.source(), R"(`kind` must be "barrel" or "disk".)");
    const int first = detector_.module_count();
    detector_.layers.push_back({chosen == "barrel", first});
    for (const toml::node& module : list(needed(layer, "modules"), "modules")) read_module(module);
    if (const toml::node* const unreliable = layer.get("unreliable_sizes")) {
      for (const toml::node& entry : list(*unreliable, "unreliable_sizes")) {
        const std::int64_t module = entry.value_exact<std::int64_t>().value_or(-1);
        if (module < first || module >= detector_.module_count()) {
          fail(entry.source(),
               fmt::format("`unreliable_sizes` must list numbers of this layer's modules, which are {} to {}.", first,
                           detector_.module_count() - 1));
        }
        detector_.modules[module].has_unreliable_sizes = true;
      }
    }
  }

  void read_module(const toml::node& row) {
    if (detector_.module_count() == kMaxModules)
      fail(row.source(), fmt::format("a detector has at most {} modules.", kMaxModules));
    const std::string subject = fmt::format("module {}", detector_.module_count());
    const std::array<float, 9> n = numbers<9>(row, subject + " (its centre, x axis and y axis)", kMaxDetectorLength);
    const Module module = {{n[0], n[1], n[2]}, {n[3], n[4], n[5]}, {n[6], n[7], n[8]}};
    if (const auto fault = find_fault_of_module(module, subject)) fail(row.source(), *fault);
    detector_.modules.push_back(module);
  }

  template <std::size_t Count>
  std::array<float, Count> numbers(const toml::node& node, const std::string& subject, float largest) const {
    const toml::array* const given = node.as_array();
    std::array<float, Count> values = {};
    for (std::size_t i = 0; i < Count; ++i) {
      const double value = given != nullptr && given->size() == Count ? (*given)[i].value_or(double{NAN}) : NAN;
      if (!(std::abs(value) <= largest)) {
        fail(node.source(),
             fmt::format("{} must be a list of {} numbers from {} to {}.", subject, Count, -largest, largest));
      }
      values[i] = static_cast<float>(value);
    }
    return values;
  }

  const toml::array& list(const toml::node& node, const char* key) const {
    if (!node.is_array()) fail(node.source(), fmt::format("`{}` must be a list in square brackets.", key));
    return *node.as_array();
  }

  const toml::node& needed(const toml::table& table, const char* key) const {
    if (!table.contains(key)) fail(table.source(), fmt::format("`{}` is missing.", key));
    return *table.get(key);
  }

  void expect_only(const toml::table& table, std::initializer_list<std::string_view> keys) const {
    for (const auto& [key, node] : table) {
      if (std::find(keys.begin(), keys.end(), key.str()) != keys.end()) continue;
      fail(node.source(), fmt::format("there is no key `{}` here, only `{}`.", key.str(), fmt::join(keys, "`, `")));
    }
  }

  [[noreturn]] void fail(const toml::source_region& where, std::string_view cause) const {
    throw Error(fmt::format("{}:{}: {}", file_, where.begin.line, cause));
  }

  std::string file_;
  Detector detector_;
};

}  // namespace

std::optional<std::string> find_fault_of_module(const Module& module, const std::string& subject) {
  constexpr double kRoundingOfAxes = 0.01;
  if (std::ranges::any_of(module.centre, [](float value) { return std::abs(value) > kMaxDetectorLength; })) {
    return fmt::format("{} is over {} cm from the origin.", subject, kMaxDetectorLength);
  }
  const auto dot = [](const auto& a, const auto& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.); };
  for (const auto& [name, axis] : {std::pair{'x', module.x_axis}, {'y', module.y_axis}}) {
    const double length = std::sqrt(dot(axis, axis));
    if (std::abs(length - 1) <= kRoundingOfAxes) continue;
    return fmt::format("the {} axis of {} has the length {:.4g}, but must be a unit vector.", name, subject, length);
  }
  if (std::abs(dot(module.x_axis, module.y_axis)) <= 2 * kRoundingOfAxes) return std::nullopt;
  return fmt::format("the two axes of {} are not at a right angle.", subject);
}

Conditions read_detector_file(const std::filesystem::path& file, const ReadObserver& observer) {
  constexpr std::size_t kMostMebibytes = 32;  // 512 bytes for each of `kMaxModules`
  Conditions conditions = DetectorReader(file).read(read_text_file(file, observer, kMostMebibytes));
  if (conditions.detector.modules.empty()) throw Error(file.string() + ": the detector has no modules.");
  return conditions;
}

void write_detector_file(const std::filesystem::path& file, const Detector& detector, const BeamSpot& beam_spot) {
  // Nine digits tell all floats apart, and the decimal point keeps the sign of a zero.
  const auto row = [](const std::array<float, 3>& vector) { return fmt::format("{:#.9g}", fmt::join(vector, ", ")); };
  std::string text = fmt::format("version = {}\nname = \"{}\"\nbeam_spot = [{}]\n", kDetectorFileVersion, detector.name,
                                 row({beam_spot.x, beam_spot.y, beam_spot.z}));
  for (int layer = 0; layer < detector.layer_count(); ++layer) {
    text +=
        fmt::format("\n[[layers]]\nkind = \"{}\"\nmodules = [\n", detector.layers[layer].is_barrel ? "barrel" : "disk");
    std::vector<int> unreliable;
    for (int i = detector.layers[layer].first_module; i < detector.end_module(layer); ++i) {
      const Module& module = detector.modules[i];
      text += fmt::format("  [{}, {}, {}],\n", row(module.centre), row(module.x_axis), row(module.y_axis));
      if (module.has_unreliable_sizes) unreliable.push_back(i);
    }
    text += "]\n";
    if (!unreliable.empty()) text += fmt::format("unreliable_sizes = [{}]\n", fmt::join(unreliable, ", "));
  }
  OutputFile output(file);
  output.write_text(text);
  output.close();
}

}  // namespace pixeltrack
