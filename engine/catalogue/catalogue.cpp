#include "engine/catalogue/catalogue.h"

#include <fmt/format.h>

#include <algorithm>

#include <map>
#include <utility>

#include "engine/formats/conditions_files.h"
#include "engine/formats/trackml.h"
#include "engine/settings/preset_hash.h"
#include "engine/settings/settings_file.h"
#include "engine/settings/settings_lists.h"
#include "engine/settings/shipped_files.h"
#include "engine/system/hasher.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

struct HashedConditions {
  Conditions conditions;
  std::string hash;
};

HashedConditions read_and_hash(const ConditionsSource& source) {
  Hasher hasher;
  Conditions conditions = read_any_conditions(source.folder, hasher.observer());
  const std::string hash = hasher.finish();
  if (!source.hash.empty() && hash != source.hash) {
    throw Error(fmt::format("{} has the hash {}, but the settings ask for {}.", source.folder, hash, source.hash));
  }
  return {std::move(conditions), hash};
}

bool reconstruct_alike(const Preset& a, const Preset& b) {
  return a.hash == b.hash;
}

/// The indices of the presets that can be used with the detector. Throws `Error` if there is none.
std::vector<std::size_t> presets_for(const Detector& detector, const std::vector<Preset>& presets) {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < presets.size(); ++i) {
    if (presets[i].reconstruction.detector == detector.name) places.push_back(i);
  }
  if (!places.empty()) return places;
  std::string advice;
  for (const std::string& name : shipped_presets()) {
    Settings shipped;
    choose_preset(shipped, name);
    if (shipped.reconstruction.detector != detector.name) continue;
    advice = fmt::format(" The shipped preset `{}` does.", name);
    break;
  }
  throw Error(
      fmt::format("they describe the detector `{}`, which no preset in use names in `reconstruction.detector`.{}",
                  detector.name, advice));
}

std::string no_conditions_message(RunTime time) {
  return fmt::format("no set of conditions covers run {}, lumisection {}", time.run, time.lumisection);
}

std::string no_conditions_message(RunTime time, const Preset& preset) {
  return fmt::format("{} for the detector `{}` of the preset `{}`", no_conditions_message(time),
                     preset.reconstruction.detector, preset.name);
}

bool covers(const ConditionsSource& source, RunTime time) {
  return source.first <= time && time <= source.last;
}

[[noreturn]] void fail_as_overlap(const ConditionsSource& set, const ConditionsSource& other,
                                  const std::string& detector) {
  throw Error(fmt::format("{}in `[[conditions]]`, `{}` ({}) overlaps `{}` ({}), and both describe the detector `{}`.",
                          set.origin.empty() ? "" : set.origin + ": ", set.name, describe_coverage(set), other.name,
                          describe_coverage(other), detector));
}

/// An event's preset chooses its detector, and its time chooses among that detector's sets. So only sets of different
/// detectors may cover the same time. `sets` are in order of time.
void refuse_overlaps(const std::vector<ConditionsSet>& sets) {
  std::map<std::string, const ConditionsSet*> latest;
  for (const ConditionsSet& set : sets) {
    const ConditionsSet* const before = std::exchange(latest[set.detector], &set);
    if (before != nullptr && set.first <= before->last) fail_as_overlap(set, *before, set.detector);
  }
}

/// Reads no more of the folder than it takes to tell.
std::string name_of_detector_in(const std::filesystem::path& folder) {
  return holds_phase1_files(folder) ? kPhase1Name : read_any_conditions(folder).detector.name;
}

std::vector<ConditionsSource> in_order_of_time(std::vector<ConditionsSource> sources) {
  std::stable_sort(sources.begin(), sources.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  return sources;
}

}  // namespace

std::vector<Preset> all_presets(const Settings& settings) {
  std::vector<Preset> presets = {{kDefaultPreset, "", settings.reconstruction}};
  presets.insert(presets.end(), settings.presets.begin(), settings.presets.end());
  for (Preset& preset : presets) {
    preset.reconstruction = as_offered(std::move(preset.reconstruction), settings);
    preset.hash = preset_hash(preset.reconstruction);
  }
  return presets;
}

Conditions read_any_conditions(const std::filesystem::path& folder, const ReadObserver& observer) {
  const bool has_our_files = holds_phase1_files(folder) || holds_detector_file(folder);
  if (has_our_files || !find_trackml_detectors(folder)) return read_conditions(folder, observer);
  FileStamps stamps;
  stamp_conditions(folder, stamps);
  const TrackmlDetector detector(folder, observer);
  stamps.expect_unchanged();
  return detector.conditions();
}

Catalogue::Catalogue(const Backends& backends, const Settings& settings, const Catalogue* previous)
    : presets_(all_presets(settings)), setups_(presets_.size()) {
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
      for (std::size_t i = 0; i < suitable.size(); ++i) {
        NamedSetup setup = {setups[i], set, presets_[suitable[i]]};
        setup.region_map = std::make_shared<RegionMap>(read.conditions, reconstructions[i]);
        setup.layout = std::make_shared<DetectorLayout>(make_layout(read.conditions, reconstructions[i]));
        if (gains) {
          setup.charge_watch = std::make_shared<ChargeWatch>(gains, applied_to(read.conditions, reconstructions[i]));
        }
        setups_[suitable[i]].push_back(std::make_shared<NamedSetup>(std::move(setup)));
      }
    } catch (const std::exception& error) {
      throw Error(fmt::format("the conditions `{}` cannot be used: {}", source.name, cause_of(error)));
    }
  }
  refuse_overlaps(sets_);
}

std::optional<std::size_t> Catalogue::find_preset(std::string_view name) const {
  for (std::size_t i = 0; i < presets_.size(); ++i) {
    if (name.empty() || presets_[i].name == name) return i;
  }
  return std::nullopt;
}

std::vector<std::shared_ptr<const DetectorLayout>> Catalogue::layouts() const {
  std::vector<std::shared_ptr<const DetectorLayout>> layouts;
  for (const auto& of_preset : setups_) {
    for (const auto& setup : of_preset) layouts.push_back(setup->layout);
  }
  return layouts;
}

std::shared_ptr<const NamedSetup> Catalogue::find(std::size_t preset, RunTime time) const {
  const auto& setups = setups_.at(preset);
  const auto found = std::ranges::partition_point(setups, [&](const auto& of) { return of->conditions.last < time; });
  return found != setups.end() && covers((*found)->conditions, time) ? *found : nullptr;
}

std::string Catalogue::why_not_found(std::size_t preset, RunTime time) const {
  const auto set = std::ranges::find_if(sets_, [&](const ConditionsSet& each) { return covers(each, time); });
  if (set == sets_.end()) return no_conditions_message(time);
  return fmt::format("{}; the set `{}` describes `{}`", no_conditions_message(time, presets_.at(preset)), set->name,
                     set->detector);
}

std::vector<Setup> Catalogue::setups_with_hash(const std::string& hash) const {
  std::vector<Setup> setups;
  for (const auto& of_preset : setups_) {
    const auto found = std::ranges::find_if(of_preset, [&](const auto& of) { return of->conditions.hash == hash; });
    if (found != of_preset.end()) setups.push_back({(*found)->on_backend});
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
  const std::string name(preset.empty() ? kDefaultPreset : preset);
  choose_preset(settings, name);
  settings.presets.clear();
  std::vector<ConditionsSource>& sources = settings.conditions;
  std::erase_if(sources, [&](const ConditionsSource& source) { return !covers(source, time); });
  if (sources.empty()) throw Error(no_conditions_message(time) + ".");
  if (sources.size() == 1) return settings;
  std::erase_if(sources, [&](const ConditionsSource& source) {
    return name_of_detector_in(source.folder) != settings.reconstruction.detector;
  });
  if (sources.empty()) throw Error(no_conditions_message(time, {name, "", settings.reconstruction}) + ".");
  if (sources.size() > 1) fail_as_overlap(sources[1], sources[0], settings.reconstruction.detector);
  return settings;
}

}  // namespace pixeltrack
