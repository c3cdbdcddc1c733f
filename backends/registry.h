// Back ends by name.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/model/conditions.h"
#include "engine/model/settings.h"
#include "engine/runtime/backend.h"

namespace pixeltrack {

inline constexpr std::array kBackendNames = {"cpu", "cuda", "hip", "kokkos", "sycl", "stdpar", "checked"};

struct Availability {
  std::vector<std::string> devices;
  std::string reason;  ///< why there are none
};

Availability find_devices(const std::string& name);

/// What `--list-backends` prints: a line for each.
std::string list_backends();

/// One for each device that `runtime.backend` and `runtime.devices` name, each with its own copy of what it needs of
/// the arguments. Throws `Error` if one is unknown or cannot run here. `auto` tells `note` what it chose, and why.
Backends make_backends(const Conditions& conditions, const Settings& settings,
                       const std::function<void(const std::string&)>& note = nullptr);

/// The first of those.
std::unique_ptr<Backend> make_backend(const Conditions& conditions, const Settings& settings);

}  // namespace pixeltrack
