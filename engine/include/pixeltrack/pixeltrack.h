// The pixeltrack library: raw CMS pixel data in, tracks and vertices out.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>

#include "pixeltrack/error.h"
#include "pixeltrack/event.h"
#include "pixeltrack/raw_file.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

class PIXELTRACK_API Reconstructor {
 public:
  struct Options {
    std::filesystem::path data;         ///< the folder with the conditions
    std::filesystem::path config = {};  ///< a settings file; empty for the defaults
    std::string backend = {};           ///< empty for the one in the settings
  };

  /// Loads the conditions and the settings, or throws `Error`.
  explicit Reconstructor(const Options& options);
  Reconstructor(Reconstructor&&) noexcept;
  Reconstructor& operator=(Reconstructor&&) noexcept;
  ~Reconstructor();

  /// Reconstructs one event. Any number of threads may call this at once. Trouble with the event is in
  /// `result.status`, and is never thrown.
  void reconstruct(const Event& event, Result& result) const;

  /// The same, but gives up with the status `kExpired` once `deadline` has passed or `stop` is requested. The cpu back
  /// end notices that within a fraction of a second, and the others when their device is next free.
  void reconstruct_until(const Event& event, Result& result, std::chrono::steady_clock::time_point deadline,
                         const std::stop_token& stop = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
