#include "engine/settings/classifier_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/settings/shipped_files.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr int kVersion = 1;
/// With weights up to this, no sum of the network overflows.
constexpr double kLargestWeight = 1e6;

/// A row for each unit of a layer: its bias, and then a weight for each of its inputs.
using Units = std::vector<std::vector<float>>;

class NetworkFile {
 public:
  explicit NetworkFile(const std::filesystem::path& path) : name_(path.string()) {
    try {
      root_ = toml::parse(read_shipped_or_file(path));
    } catch (const toml::parse_error& error) {
      fail(error.source(), error.description());
    }
    if (entry("version").value<int>() != kVersion) {
      fail(entry("version").source(), fmt::format("this release reads only `version = {}`.", kVersion));
    }
    const toml::array* const features = entry("features").as_array();
    const auto is_named = [](const toml::node& given, const char* name) { return given.value<std::string>() == name; };
    if (features == nullptr ||
        !std::equal(features->begin(), features->end(), kFeatureNames.begin(), kFeatureNames.end(), is_named)) {
      fail(entry("features").source(), fmt::format("`features` must be [\"{}\"].", fmt::join(kFeatureNames, "\", \"")));
    }
  }

  Units layer(const char* key, std::size_t most_units, std::size_t inputs) const {
    const toml::array* const units = entry(key).as_array();
    if (units == nullptr || units->empty() || units->size() > most_units) {
      fail(entry(key).source(), fmt::format("`{}` must be a list of 1 to {} units.", key, most_units));
    }
    Units rows;
    for (const toml::node& unit : *units) {
      if (!unit.is_array() || unit.as_array()->size() != inputs + 1) {
        fail(unit.source(), fmt::format("a unit of `{}` must be a list of its bias and {} weights.", key, inputs));
      }
      std::vector<float>& row = rows.emplace_back();
      for (const toml::node& number : *unit.as_array()) {
        const double weight = number.value<double>().value_or(NAN);
        if (!(std::abs(weight) <= kLargestWeight)) {
          fail(number.source(),
               fmt::format("a weight must be a number from {} to {}.", -kLargestWeight, kLargestWeight));
        }
        row.push_back(static_cast<float>(weight));
      }
    }
    return rows;
  }

 private:
  const toml::node& entry(const char* key) const {
    const toml::node* const node = root_.get(key);
    if (node == nullptr)
      throw Error(fmt::format("{}: it has no `{}`, so it holds no classifier's weights.", name_, key));
    return *node;
  }

  [[noreturn]] void fail(const toml::source_region& where, std::string_view cause) const {
    throw Error(fmt::format("{}:{}: {}", name_, where.begin.line, cause));
  }

  std::string name_;
  toml::table root_;
};

}  // namespace

Network read_network(const std::filesystem::path& file) {
  const NetworkFile given(file);
  const Units first = given.layer("first_layer", Network::kFirstUnits, Network::kFeatures);
  const Units second = given.layer("second_layer", Network::kSecondUnits, first.size());
  const std::vector<float> output = given.layer("output", 1, second.size()).front();
  Network network = {};
  for (std::size_t j = 0; j < first.size(); ++j) {
    network.first[j].bias = first[j][0];
    std::copy(first[j].begin() + 1, first[j].end(), network.first[j].weights.begin());
    for (std::size_t k = 0; k < second.size(); ++k) network.first[j].onward[k] = second[k][j + 1];
  }
  for (std::size_t k = 0; k < second.size(); ++k) network.second_biases[k] = second[k][0];
  network.output_bias = output[0];
  std::copy(output.begin() + 1, output.end(), network.output_weights.begin());
  return network;
}

std::string format_network(const Network& network) {
  const auto row = [](float bias, const auto& weights) {
    return fmt::format("  [{}, {}],\n", bias, fmt::join(weights, ", "));
  };
  std::string text =
      fmt::format("version = {}\nfeatures = [\"{}\"]\nfirst_layer = [\n", kVersion, fmt::join(kFeatureNames, "\", \""));
  for (const Network::FirstUnit& unit : network.first) text += row(unit.bias, unit.weights);
  text += "]\nsecond_layer = [\n";
  for (int k = 0; k < Network::kSecondUnits; ++k) {
    std::vector<float> weights;
    weights.reserve(network.first.size());
    for (const Network::FirstUnit& unit : network.first) weights.push_back(unit.onward[k]);
    text += row(network.second_biases[k], weights);
  }
  return text + "]\noutput = [\n" + row(network.output_bias, network.output_weights) + "]\n";
}

}  // namespace pixeltrack
