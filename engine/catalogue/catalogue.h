// The conditions and presets that a process offers at one time.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/settings.h"
#include "engine/monitor/layout.h"
#include "engine/runtime/backend.h"
#include "engine/runtime/charge_watch.h"
#include "engine/runtime/regions.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {

/// Like `read_conditions`, but it also reads a folder that has TrackML's detectors.csv in place of our files.
Conditions read_any_conditions(const std::filesystem::path& folder, const ReadObserver& observer = nullptr);

/// The presets that the settings offer, with their hashes. `kDefaultPreset` is the first.
std::vector<Preset> all_presets(const Settings& settings);

/// A set that has been read. Its `hash` is never empty: it is the start of the SHA-256 of the bytes that were read.
struct ConditionsSet : ConditionsSource {
  std::string covers;  ///< the runs and lumisections, for people
  std::string detector = {};
  bool has_readout = false;  ///< without a readout, it takes only hits
};

/// What an event is reconstructed with. Put it in `Job::setup`. While it lives, its conditions stay on the back ends.
struct NamedSetup : Setup {
  ConditionsSet conditions;
  Preset preset;
  std::shared_ptr<const ChargeWatch> charge_watch = nullptr;  ///< null if the set has no readout
  std::shared_ptr<const RegionMap> region_map = nullptr;
  std::shared_ptr<const DetectorLayout> layout = nullptr;
};

/// A catalogue never changes, so any thread may use it. To reload, make another and swap the pointer: a set is freed
/// when the last catalogue and the last `NamedSetup` that hold it are gone. Destroy them all before the back ends.
class Catalogue {
 public:
  /// Reads and validates every set of `settings.conditions`, and prepares it on every back end for every preset of its
  /// detector. Sets with the same content are prepared only once, and what `previous` has prepared is reused if the
  /// presets have not changed. Throws `Error` if there is no set, if one is unusable, or if two of one detector
  /// overlap.
  Catalogue(const Backends& backends, const Settings& settings, const Catalogue* previous = nullptr);

  /// `kDefaultPreset` is the first.
  const std::vector<Preset>& presets() const { return presets_; }
  /// An index into `presets()`. An empty name is the default's.
  std::optional<std::size_t> find_preset(std::string_view name) const;

  /// In order of time.
  const std::vector<ConditionsSet>& sets() const { return sets_; }

  /// Those of all setups, by preset and then in order of time.
  std::vector<std::shared_ptr<const DetectorLayout>> layouts() const;

  /// Null if no set of the preset's detector covers that time. Allocates nothing.
  std::shared_ptr<const NamedSetup> find(std::size_t preset, RunTime time) const;
  /// The message for an event for which `find` gives null.
  std::string why_not_found(std::size_t preset, RunTime time) const;

 private:
  /// What has been prepared for a set with that hash: a setup for each preset of its detector. Empty if nothing has.
  std::vector<Setup> setups_with_hash(const std::string& hash) const;

  std::vector<Preset> presets_;
  std::vector<ConditionsSet> sets_;
  /// For each preset, a setup with each set of its detector, in order of time.
  std::vector<std::vector<std::shared_ptr<const NamedSetup>>> setups_;
};

/// The set that `--data` stands for, which is named "default".
ConditionsSource covering_every_run(const std::filesystem::path& folder);

/// Applies a server's `--data`, unless that is empty. Throws `Error` if the settings list conditions too, since the
/// folder would then serve the very runs that the list leaves out.
void apply_data_flag(const std::filesystem::path& folder, Settings& settings);

/// `settings` with that preset as the only one, and just the set of its detector that covers `time`. Throws `Error` if
/// either is missing.
Settings narrow_settings(Settings settings, std::string_view preset, RunTime time);

}  // namespace pixeltrack
