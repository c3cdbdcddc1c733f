// The pixeltrack library: raw CMS pixel data or hits in, tracks and vertices out.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "pixeltrack/error.h"
#include "pixeltrack/event.h"
#include "pixeltrack/frd_file.h"
#include "pixeltrack/helix.h"
#include "pixeltrack/raw_file.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// Reconstructs events in this process, with one set of conditions and one preset. Any number of threads may share a
/// `Reconstructor`, and on a device their events share batches. If a device has a fault, its events go to the other
/// back ends that were named, or get the status `kFailed` if there are none.
class PIXELTRACK_API Reconstructor {
 public:
  struct Options {
    std::filesystem::path data;         ///< the folder with the conditions
    std::filesystem::path config = {};  ///< a settings file; empty for the defaults
    std::string backend = {};           ///< such as "cpu" or "cuda,cpu"; empty for the settings' `runtime.backend`
    /// Is told the cause when a fault takes a back end out of use for good. It is called on a thread of the library,
    /// and must not throw or call the `Reconstructor`.
    std::function<void(const std::string& cause)> on_fault = {};
    /// One of the presets that `config` lists, or a shipped preset such as "clean". Empty for `config` itself.
    std::string preset = {};
  };

  /// Loads the conditions and the settings, or throws `Error`.
  explicit Reconstructor(const Options& options);
  Reconstructor(Reconstructor&&) noexcept;
  Reconstructor& operator=(Reconstructor&&) noexcept;
  ~Reconstructor();

  /// Reconstructs one event. Trouble with the event is in `result.status`, and is never thrown. If cpu is the only back
  /// end, the calling thread does the work.
  void reconstruct(const Event& event, Result& result) const;

  /// The same, but gives up with the status `kExpired` once `deadline` has passed or `stop` is requested. The cpu back
  /// end notices that within a fraction of a second, and the others when their device is next free.
  void reconstruct_until(const Event& event, Result& result, std::chrono::steady_clock::time_point deadline,
                         const std::stop_token& stop = {}) const;

  /// Reconstructs several events at once, in batches on a device and in parallel on cpu, and returns when each has its
  /// entry in `results`. The last two arguments are those of `reconstruct_until`. Throws `Error` if the spans differ in
  /// length.
  void reconstruct_all(std::span<const Event> events, std::span<Result> results,
                       std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max(),
                       const std::stop_token& stop = {}) const;

  /// The FEDs that an event with these regions needs, in ascending order. Its other fragments would not be read. Throws
  /// `Error` if a region or the beam spot is unusable.
  std::vector<std::uint32_t> feds_for(std::span<const Region> regions,
                                      const std::optional<BeamSpot>& beam_spot = std::nullopt) const;

  /// These two are what a server with the same conditions and preset puts in its replies.
  const std::string& conditions_hash() const;
  const std::string& preset_hash() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
