// Watches one detector through the results of its events: sums by FED, layer and module, and the beam spot. It changes
// no result. docs/monitoring.md describes what it shows.
//
// Sums by FED and layer take in every event. Modules and the beam spot take only the first events of each lumisection,
// until they have enough, so their cost for each second is bounded however fast the back ends are.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/model/results.h"
#include "engine/model/settings.h"
#include "engine/model/track_columns.h"
#include "engine/monitor/beam_fit.h"
#include "engine/monitor/layout.h"
#include "engine/monitor/module_states.h"
#include "engine/phase1/cms_errors.h"
#include "engine/runtime/census.h"

namespace pixeltrack {

/// Any thread may call any method.
class Monitor {
 public:
  using Clock = std::chrono::steady_clock;
  using Layout = std::shared_ptr<const DetectorLayout>;
  using ByFed = std::array<std::uint64_t, kMaxFeds>;  ///< by FED index

  /// 2^18 orbits of the LHC. Events that go on bearing one number for longer count as a further lumisection.
  static constexpr std::chrono::milliseconds kLumisectionTime{23'310};
  // What is enough for one lumisection.
  static constexpr std::uint64_t kModuleEvents = 1000;
  static constexpr std::size_t kBeamTracks = 12'000;
  static constexpr std::size_t kBeamEvents = 2000;
  /// Ordinary events give `kBeamTracks` long before this many tracks have been read. It bounds the cost of others.
  static constexpr std::size_t kMostTracksRead = 1'000'000;

  /// An event with the status `kOk`.
  struct Seen {
    const Layout& layout;
    RunTime time;
    const Result& result;
    TrackColumns lent_tracks;  ///< unless it is empty, it stands for `result.tracks`
    const Census& census;
  };

  /// Since the start.
  struct Totals {
    std::set<std::uint32_t> feds;  ///< of every set of conditions that has been in force
    ByFed words = {};
    ByFed silent_events = {};
    ByFed disabled_links = {};  ///< words of CMS's type 25
    /// Without the words for disabled links, which are a state and no fault.
    std::array<std::array<std::uint64_t, kFaultTypes>, kMaxFeds> faults = {};
    std::array<std::uint64_t, cms_error::kOverflow + 1> errors = {};  ///< by CMS's type
    std::vector<std::uint64_t> layer_hits;
  };

  /// The recent lumisections. All is 0 before the first event.
  struct Window {
    std::uint32_t run = 0;
    std::uint32_t first_lumisection = 0;
    std::uint32_t last_lumisection = 0;
    std::uint64_t events = 0;
    std::chrono::duration<double> since_last_event = {};
  };

  struct Recent {
    Window window;
    Layout layout;  ///< of the last event, or else of the conditions in force
    ByFed words = {};
    ByFed silent_events = {};
    std::map<std::array<std::uint32_t, 3>, std::uint64_t> errors = {};  ///< by FED, link and CMS's type
    std::vector<std::uint64_t> layer_hits = {};
    std::uint64_t module_events = 0;  ///< those whose hits were counted by module
    std::vector<ModuleCount> modules = {};
  };

  struct Beam {
    std::string detector;
    Window window;
    BeamSpot assumed;  ///< by the last event
    std::optional<BeamFit> fit = std::nullopt;
  };

  /// Takes the layouts of all setups in force, of which there is at least one. The detector to watch is the first with
  /// a readout, or else the first. If that is another than before, the recent sums start afresh.
  void expect(std::span<const Layout> layouts);

  /// For `Census::wants_module_hits`. It takes no lock.
  bool wants_module_hits() const { return wants_module_hits_.load(std::memory_order_relaxed); }
  /// Passes over an event of another detector.
  void record(const Seen& event, Clock::time_point now = Clock::now());

  Totals totals() const;
  Recent recent(Clock::time_point now = Clock::now()) const;
  /// Fits on the caller's thread, unless no track has come since the last call.
  Beam beam(Clock::time_point now = Clock::now()) const;

 private:
  struct Lumisection {
    RunTime time;
    Clock::time_point begun;
    std::uint64_t events = 0;
    ByFed words = {};
    ByFed silent_events = {};
    std::vector<std::pair<std::uint32_t, std::uint64_t>> errors = {};  ///< sorted; see `key_of`
    std::array<std::uint64_t, kMaxLayers> layer_hits = {};
    std::uint64_t module_events = 0;
    std::array<std::uint64_t, kModules> module_hits = {};
    std::vector<std::shared_ptr<const BeamSample>> samples = {};
    std::size_t beam_tracks = 0;
    std::size_t tracks_read = 0;

    bool wants_samples() const {
      return beam_tracks < kBeamTracks && samples.size() < kBeamEvents && tracks_read < kMostTracksRead;
    }
  };

  // These need `mutex_` to be held.
  Lumisection& lumisection_at(RunTime time, Clock::time_point now);
  void count(const Seen& event, Lumisection& lumisection);
  std::vector<const Lumisection*> recent_lumisections() const;
  Window window_of(std::span<const Lumisection* const> lumisections, Clock::time_point now) const;

  std::atomic<bool> wants_module_hits_ = true;

  mutable std::mutex mutex_;
  Layout layout_;
  Totals totals_;
  std::deque<Lumisection> lumisections_;  ///< in the order in which their first events came
  BeamSpot assumed_;
  Clock::time_point last_event_;

  mutable std::mutex fit_mutex_;  ///< taken before `mutex_`; guards the last fit and the samples that it was made from
  mutable std::vector<std::shared_ptr<const BeamSample>> fitted_samples_;
  mutable std::optional<BeamFit> fit_;
};

}  // namespace pixeltrack
