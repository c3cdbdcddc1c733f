// The conditions and presets that a process offers at one time.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/settings.h"
#include "engine/runtime/backend.h"
#include "engine/runtime/charge_watch.h"

namespace pixeltrack {

/// A set that has been read. Its `hash` is never empty: it is the start of the SHA-256 of the bytes that were read.
struct ConditionsSet : ConditionsSource {
  std::string covers;  ///< the runs and lumisections, for people
  std::string detector = {};
  bool has_readout = false;  ///< without a readout, it takes only hits
};

/// What an event is reconstructed with. Put it in `Job::setup`; it keeps that set on the back ends while it lives.
struct NamedSetup : Setup {
  ConditionsSet conditions;
  Preset preset;
  std::shared_ptr<const ChargeWatch> charge_watch = nullptr;  ///< null if the set has no readout
};

/// It never changes, so any thread may use it. To reload, make another and swap the pointer: a set is freed when the
/// last catalogue and the last `NamedSetup` that hold it are gone. All must go before the back ends do.
class Catalogue {
 public:
  /// Reads and validates every set of `settings.conditions`, and prepares it on every back end for every preset
  /// of its detector.
  /// Sets with the same content, here or in `previous` with the same presets, are prepared once. Throws `Error`,
  /// which names the set; also if there is none.
  Catalogue(const Backends& backends, const Settings& settings, const Catalogue* previous = nullptr);

  /// `kDefaultPreset` is the first.
  const std::vector<Preset>& presets() const { return presets_; }
  /// The index into those. An empty name is the default's.
  std::optional<std::size_t> find_preset(std::string_view name) const;

  /// In order of time.
  const std::vector<ConditionsSet>& sets() const { return sets_; }

  /// Null if no set covers that time, or if that set is of another detector than the preset. Allocates nothing.
  std::shared_ptr<const NamedSetup> find(std::size_t preset, RunTime time) const;
  /// The message for an event of which `find` gives null.
  std::string why_not_found(std::size_t preset, RunTime time) const;

 private:
  /// The setups of a set with that hash, for the presets that suit it; or none if there is no such set.
  std::vector<Setup> setups_with_hash(const std::string& hash) const;

  std::vector<Preset> presets_;
  std::vector<ConditionsSet> sets_;
  std::vector<std::vector<std::shared_ptr<const NamedSetup>>>
      setups_;  ///< by set and preset; null for another detector
};

/// The set that `--data` stands for, which is named "default".
ConditionsSource covering_every_run(const std::filesystem::path& folder);

/// Applies a server's `--data`, unless that is empty. Throws `Error` if the settings list conditions too, since the
/// folder would then serve the very runs that the list leaves out.
void apply_data_flag(const std::filesystem::path& folder, Settings& settings);

/// `settings` with just the set that covers `time`, and that preset as the only one. Throws `Error` if either is
/// missing.
Settings narrow_settings(Settings settings, std::string_view preset, RunTime time);

}  // namespace pixeltrack
