// Finds and opens back ends by name, and chooses them for `--backend auto`.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/model/settings.h"
#include "engine/runtime/backend.h"

namespace pixeltrack {

inline constexpr std::array kBackendNames = {"cpu", "cuda", "hip", "alpaka", "kokkos", "sycl", "stdpar", "checked"};

struct Availability {
  std::vector<std::string> devices;
  std::string reason;  ///< why there are no devices, if so
};

Availability find_devices(const std::string& name);

/// What `--list-backends` prints: a line for each.
std::string list_backends();

/// Opens a back end for each device that `runtime.backend` and `runtime.devices` name. Each copies what it needs of the
/// arguments. Throws `Error` if a name is unknown or cannot run here. `auto` tells `note` what it chose, and why.
Backends make_backends(const Conditions& conditions, const Settings& settings,
                       const std::function<void(const std::string&)>& note = nullptr);

/// Like `make_backends`, but the back ends have no conditions of their own: each job brings its `Setup`. If `auto`
/// passes over a GPU that is there but cannot be used, it tells `warn` why, or else standard error.
Backends open_backends(const Settings& settings, const std::function<void(const std::string&)>& note = nullptr,
                       const std::function<void(const std::string&)>& warn = nullptr);

/// Throws `Error` for settings that would be wrong on any machine, such as an unknown name. It opens no device.
void check_runtime_settings(const RuntimeSettings& settings);

/// Opens only the first of the back ends that `make_backends` would.
std::unique_ptr<Backend> make_backend(const Conditions& conditions, const Settings& settings);

}  // namespace pixeltrack
