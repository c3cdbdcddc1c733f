#include "engine/formats/detector_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string_view>
#include <utility>

#include "engine/settings/settings_lists.h"
#include "engine/settings/shipped_files.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr int kDetectorFileVersion = 1;
constexpr float kMaxDetectorLength = 1e4F;  // cm
constexpr double kMinDetectorLength = 0.01;
/// Fewer modules than this cannot close around the beam.
constexpr int kFewestAround = 3;

class DetectorReader {
 public:
  explicit DetectorReader(const std::filesystem::path& file) : file_(file.string()) {}

  DetectorDescription read(const std::string& text) {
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
    expect_only(root, {"version", "name", "beam_spot", "tesla", "layers"});
    read_name(needed(root, "name"));
    if (const toml::node* const given = root.get("beam_spot")) {
      const auto [x, y, z] = numbers<3>(*given, "`beam_spot`", -kMaxBeamOffset, kMaxBeamOffset);
      description_.conditions.beam_spot = {x, y, z};
    }
    if (root.contains("tesla")) description_.tesla = number(root, "tesla", 0.001, 100);
    const toml::node& layers = needed(root, "layers");
    if (!layers.is_array_of_tables()) fail(layers.source(), "`layers` is a list: start each entry with `[[layers]]`.");
    for (const toml::node& entry : *layers.as_array()) read_entry(*entry.as_table());
    description_.conditions.detector = std::move(detector_);
    return std::move(description_);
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

  /// An entry of `[[layers]]` lists its modules, or gives a shape to tile with modules.
  void read_entry(const toml::table& entry) {
    const toml::node& kind = needed(entry, "kind");
    const auto chosen = kind.value_or(std::string_view());
    if (chosen != "barrel" && chosen != "disk") fail(kind.source(), R"(`kind` must be "barrel" or "disk".)");
    const int first = detector_.module_count();
    if (entry.contains("modules")) {
      read_listed_layer(entry, chosen == "barrel");
    } else if (chosen == "barrel") {
      read_barrel(entry);
    } else {
      read_disks(entry);
    }
    if (const toml::node* const unreliable = entry.get("unreliable_sizes")) {
      for (const toml::node& listed : list(*unreliable, "unreliable_sizes")) {
        const std::int64_t module = listed.value_exact<std::int64_t>().value_or(-1);
        if (module < first || module >= detector_.module_count()) {
          fail(listed.source(),
               fmt::format("`unreliable_sizes` must list numbers of this layer's modules, which are {} to {}.", first,
                           detector_.module_count() - 1));
        }
        detector_.modules[module].has_unreliable_sizes = true;
      }
    }
  }

  void read_listed_layer(const toml::table& entry, bool is_barrel) {
    expect_layer_keys(entry, {"modules", "module_size"});
    Outline outline;
    if (const toml::node* const size = entry.get("module_size")) {
      const auto [across, along] = numbers<2>(*size, "`module_size`", kMinDetectorLength, kMaxDetectorLength);
      outline = {across / 2, along / 2};
    }
    begin_layer(entry, is_barrel);
    for (const toml::node& row : list(*entry.get("modules"), "modules")) {
      const std::string subject = fmt::format("module {} (its centre, x axis and y axis)", detector_.module_count());
      const std::array<float, 9> n = numbers<9>(row, subject, -kMaxDetectorLength, kMaxDetectorLength);
      add_module(row, {{{n[0], n[1], n[2]}, {n[3], n[4], n[5]}, {n[6], n[7], n[8]}}, outline});
    }
  }

  void read_barrel(const toml::table& entry) {
    expect_layer_keys(entry, {"radius", "half_length", "ladders", "modules_per_ladder", "overlap", "stagger"});
    const BarrelShape shape = {length(entry, "radius"), length(entry, "half_length"),
                               count(needed(entry, "ladders"), "`ladders`", kFewestAround),
                               count(needed(entry, "modules_per_ladder"), "`modules_per_ladder`", 1)};
    const Tiling tiling = read_tiling(entry);
    if (tiling.stagger >= shape.radius) fail(entry.source(), "`stagger` must be less than `radius`.");
    expect_room(entry, std::int64_t{shape.ladders} * shape.modules_per_ladder);
    begin_layer(entry, true);
    for (const Tile& each : tile(shape, tiling)) add_module(entry, each);
  }

  /// `z` may be a list, which makes a layer for each of its values.
  void read_disks(const toml::table& entry) {
    expect_layer_keys(entry, {"z", "inner_radius", "outer_radius", "rings", "overlap", "stagger"});
    DiskShape shape = {0, length(entry, "inner_radius"), length(entry, "outer_radius"), {}};
    if (shape.outer_radius <= shape.inner_radius) {
      fail(entry.get("outer_radius")->source(), "`outer_radius` must be more than `inner_radius`.");
    }
    for (const toml::node* const ring : one_or_more(entry, "rings")) {
      shape.rings.push_back(count(*ring, "each of `rings`", kFewestAround));
    }
    for (const toml::node* const z : one_or_more(entry, "z")) {
      shape.z = number(*z, "`z`", -kMaxDetectorLength, kMaxDetectorLength);
      expect_room(entry, std::accumulate(shape.rings.begin(), shape.rings.end(), std::int64_t{0}));
      begin_layer(entry, false);
      for (const Tile& each : tile(shape, read_tiling(entry))) add_module(entry, each);
    }
  }

  Tiling read_tiling(const toml::table& entry) const {
    Tiling tiling;
    if (entry.contains("overlap")) tiling.overlap = number(entry, "overlap", 0, 1);
    if (entry.contains("stagger")) tiling.stagger = number(entry, "stagger", kMinDetectorLength, 100);
    return tiling;
  }

  void begin_layer(const toml::table& entry, bool is_barrel) {
    if (detector_.layer_count() == kMaxLayers) {
      fail(entry.source(), fmt::format("a detector has at most {} layers.", kMaxLayers));
    }
    detector_.layers.push_back({is_barrel, detector_.module_count()});
    SensorProperties& sensors = description_.sensors.emplace_back();
    if (const toml::node* const sigma = entry.get("sigma")) sensors.sigma = numbers<2>(*sigma, "`sigma`", 1e-6, 1);
    if (entry.contains("material")) sensors.material = static_cast<float>(number(entry, "material", 1e-6, 0.5));
  }

  void add_module(const toml::node& origin, const Tile& added) {
    expect_room(origin, 1);
    const auto fault = find_fault_of_module(added.module, fmt::format("module {}", detector_.module_count()));
    if (fault) fail(origin.source(), *fault);
    detector_.modules.push_back(added.module);
    description_.outlines.push_back(added.outline);
  }

  void expect_room(const toml::node& origin, std::int64_t modules) const {
    if (detector_.module_count() + modules <= kMaxModules) return;
    fail(origin.source(), fmt::format("a detector has at most {} modules.", kMaxModules));
  }

  void expect_layer_keys(const toml::table& entry, std::vector<std::string_view> keys) const {
    keys.insert(keys.end(), {"kind", "sigma", "material", "unreliable_sizes"});
    expect_only(entry, keys);
  }

  double number(const toml::node& node, std::string_view subject, double low, double high) const {
    const double value = node.is_number() ? node.value_or(double{NAN}) : NAN;
    if (value >= low && value <= high) return value;
    fail(node.source(), fmt::format("{} must be a number from {} to {}.", subject, low, high));
  }

  double number(const toml::table& table, const char* key, double low, double high) const {
    return number(needed(table, key), fmt::format("`{}`", key), low, high);
  }

  double length(const toml::table& table, const char* key) const {
    return number(table, key, kMinDetectorLength, kMaxDetectorLength);
  }

  int count(const toml::node& node, std::string_view subject, int least) const {
    const std::int64_t value = node.value_exact<std::int64_t>().value_or(-1);
    if (value >= least && value <= kMaxModules) return static_cast<int>(value);
    fail(node.source(), fmt::format("{} must be a whole number from {} to {}.", subject, least, kMaxModules));
  }

  template <std::size_t Count>
  std::array<float, Count> numbers(const toml::node& node, const std::string& subject, double low, double high) const {
    const toml::array* const given = node.as_array();
    std::array<float, Count> values = {};
    for (std::size_t i = 0; i < Count; ++i) {
      const double value = given != nullptr && given->size() == Count ? (*given)[i].value_or(double{NAN}) : NAN;
      if (!(value >= low && value <= high)) {
        fail(node.source(), fmt::format("{} must be a list of {} numbers from {} to {}.", subject, Count, low, high));
      }
      values[i] = static_cast<float>(value);
    }
    return values;
  }

  /// The key's value, or the entries of its list.
  std::vector<const toml::node*> one_or_more(const toml::table& table, const char* key) const {
    const toml::node& given = needed(table, key);
    if (!given.is_array()) return {&given};
    std::vector<const toml::node*> nodes;
    for (const toml::node& node : *given.as_array()) nodes.push_back(&node);
    if (nodes.empty()) fail(given.source(), fmt::format("`{}` is an empty list.", key));
    return nodes;
  }

  const toml::array& list(const toml::node& node, const char* key) const {
    if (!node.is_array()) fail(node.source(), fmt::format("`{}` must be a list in square brackets.", key));
    return *node.as_array();
  }

  const toml::node& needed(const toml::table& table, const char* key) const {
    if (!table.contains(key)) fail(table.source(), fmt::format("`{}` is missing.", key));
    return *table.get(key);
  }

  void expect_only(const toml::table& table, const std::vector<std::string_view>& keys) const {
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
  DetectorDescription description_;  ///< gets `detector_` at the end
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

DetectorDescription read_detector_file(const std::filesystem::path& file, const ReadObserver& observer) {
  DetectorDescription description =
      DetectorReader(file).read(read_shipped_or_file(file, observer, kMostDetectorMebibytes));
  if (description.outlines.empty()) throw Error(file.string() + ": the detector has no modules.");
  return description;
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
