#include "engine/catalogue/catalogue.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <map>

#include "engine/formats/conditions_files.h"
#include "engine/settings/settings_file.h"
#include "engine/settings/settings_lists.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

struct HashedConditions {
  Conditions conditions;
  std::string hash;
};

HashedConditions read_and_hash(const ConditionsSource& source) {
  const auto check = [](bool succeeded) {
    if (!succeeded) throw Error("OpenSSL cannot compute a SHA-256.");
  };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> sha(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(sha && EVP_DigestInit_ex(sha.get(), EVP_sha256(), nullptr) == 1);
  Conditions conditions = read_conditions(source.folder, [&](std::span<const std::byte> bytes) {
    check(EVP_DigestUpdate(sha.get(), bytes.data(), bytes.size()) == 1);
  });
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  check(EVP_DigestFinal_ex(sha.get(), digest.data(), nullptr) == 1);
  const std::string hash = fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + kHashDigits / 2, ""));
  if (!source.hash.empty() && hash != source.hash) {
    throw Error(fmt::format("{} has the hash {}, but the settings ask for {}.", source.folder, hash, source.hash));
  }
  return {std::move(conditions), hash};
}

std::vector<Preset> all_presets(const Settings& settings) {
  std::vector<Preset> presets = {{kDefaultPreset, "", settings.reconstruction}};
  presets.insert(presets.end(), settings.presets.begin(), settings.presets.end());
  return presets;
}

std::optional<std::size_t> index_of_preset(const std::vector<Preset>& presets, std::string_view name) {
  for (std::size_t i = 0; i < presets.size(); ++i) {
    if (name.empty() || presets[i].name == name) return i;
  }
  return std::nullopt;
}

bool reconstruct_alike(const Preset& a, const Preset& b) {
  const auto as_text = [](const Preset& preset) {
    Settings settings;
    settings.reconstruction = preset.reconstruction;
    return format_settings(settings);
  };
  return as_text(a) == as_text(b);
}

/// The places of the presets that can be used with the detector. Throws `Error` if there is none.
std::vector<std::size_t> presets_for(const Detector& detector, const std::vector<Preset>& presets) {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < presets.size(); ++i) {
    if (presets[i].reconstruction.detector == detector.name) places.push_back(i);
  }
  if (!places.empty()) return places;
  throw Error(fmt::format("they describe the detector `{}`, which no preset names in `reconstruction.detector`.",
                          detector.name));
}

std::string no_conditions_message(RunTime time) {
  return fmt::format("no set of conditions covers run {}, lumisection {}", time.run, time.lumisection);
}

/// `sets` are in order of time. Gives their end if none covers it.
template <class Sets>
auto find_covering(const Sets& sets, RunTime time) {
  const auto found = std::partition_point(sets.begin(), sets.end(), [&](const auto& set) { return set.last < time; });
  return found != sets.end() && found->first <= time ? found : sets.end();
}

std::vector<ConditionsSource> in_order_of_time(std::vector<ConditionsSource> sources) {
  std::sort(sources.begin(), sources.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  return sources;
}

}  // namespace

Catalogue::Catalogue(const Backends& backends, const Settings& settings, const Catalogue* previous)
    : presets_(all_presets(settings)) {
  if (settings.conditions.empty())
    throw Error("there are no conditions: give --data, or list `[[conditions]]` in the settings.");
  const bool reusable = previous != nullptr && std::equal(presets_.begin(), presets_.end(), previous->presets_.begin(),
                                                          previous->presets_.end(), reconstruct_alike);
  std::map<std::string, std::shared_ptr<const ChipGains>> gains_by_hash;
  for (const ConditionsSource& source : in_order_of_time(settings.conditions)) {
    try {
      const HashedConditions read = read_and_hash(source);
      const std::vector<std::size_t> suitable = presets_for(read.conditions.detector, presets_);
      std::vector<ReconstructionSettings> reconstructions;
      reconstructions.reserve(suitable.size());
      for (const std::size_t preset : suitable) reconstructions.push_back(presets_[preset].reconstruction);
      std::vector<Setup> setups = setups_with_hash(read.hash);
      if (setups.empty() && reusable) setups = previous->setups_with_hash(read.hash);
      if (setups.empty()) setups = prepare_setups(backends, read.conditions, reconstructions);
      std::shared_ptr<const ChipGains>& gains = gains_by_hash[read.hash];
      if (!gains && read.conditions.readout) gains = make_chip_gains(read.conditions);

      ConditionsSet& set = sets_.emplace_back(ConditionsSet{
          source, describe_coverage(source), read.conditions.detector.name, read.conditions.readout.has_value()});
      set.hash = read.hash;
      auto& of_set = setups_.emplace_back(presets_.size());
      for (std::size_t i = 0; i < suitable.size(); ++i) {
        NamedSetup setup = {setups[i], set, presets_[suitable[i]]};
        if (gains) {
          setup.charge_watch = std::make_shared<ChargeWatch>(gains, applied_to(read.conditions, reconstructions[i]));
        }
        of_set[suitable[i]] = std::make_shared<NamedSetup>(std::move(setup));
      }
    } catch (const std::exception& error) {
      throw Error(fmt::format("the conditions `{}` cannot be used: {}", source.name, cause_of(error)));
    }
  }
}

std::optional<std::size_t> Catalogue::find_preset(std::string_view name) const {
  return index_of_preset(presets_, name);
}

std::shared_ptr<const NamedSetup> Catalogue::find(std::size_t preset, RunTime time) const {
  const auto set = find_covering(sets_, time);
  return set == sets_.end() ? nullptr : setups_[set - sets_.begin()].at(preset);
}

std::string Catalogue::why_not_found(std::size_t preset, RunTime time) const {
  const auto set = find_covering(sets_, time);
  if (set == sets_.end()) return no_conditions_message(time);
  return fmt::format("{} for the detector `{}` of the preset `{}`; the set `{}` describes `{}`",
                     no_conditions_message(time), presets_.at(preset).reconstruction.detector, presets_.at(preset).name, set->name, set->detector);
}

std::vector<Setup> Catalogue::setups_with_hash(const std::string& hash) const {
  std::vector<Setup> setups;
  const auto set = std::find_if(sets_.begin(), sets_.end(), [&](const ConditionsSet& s) { return s.hash == hash; });
  if (set == sets_.end()) return setups;
  for (const auto& setup : setups_[set - sets_.begin()]) {
    if (setup) setups.push_back({setup->on_backend});
  }
  return setups;
}

ConditionsSource covering_every_run(const std::filesystem::path& folder) {
  return {"default", std::filesystem::absolute(folder).string()};
}

void apply_data_flag(const std::filesystem::path& folder, Settings& settings) {
  if (folder.empty()) return;
  if (!settings.conditions.empty()) {
    throw Error(
        "--data covers every run, so it cannot be combined with the settings' `[[conditions]]`. Drop it, or list its "
        "folder there.");
  }
  settings.conditions = {covering_every_run(folder)};
}

Settings narrow_settings(Settings settings, std::string_view preset, RunTime time) {
  const std::vector<Preset> presets = all_presets(settings);
  const std::optional<std::size_t> index = index_of_preset(presets, preset);
  if (!index) {
    std::vector<std::string> names;
    names.reserve(presets.size());
    for (const Preset& known : presets) names.push_back(known.name);
    throw Error(fmt::format("there is no preset `{}`, only: {}.", preset, fmt::join(names, ", ")));
  }
  const std::vector<ConditionsSource> sources = in_order_of_time(settings.conditions);
  const auto source = find_covering(sources, time);
  if (source == sources.end()) throw Error(no_conditions_message(time) + ".");
  settings.reconstruction = presets[*index].reconstruction;
  settings.presets.clear();
  settings.conditions = {*source};
  return settings;
}

}  // namespace pixeltrack
