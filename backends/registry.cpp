#include "backends/registry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <numeric>
#include <optional>
#include <sstream>

#include "backends/checked/checked.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/modules.h"
#include "engine/device/allocator.h"
#include "engine/device/device_backend.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

using Note = std::function<void(const std::string&)>;

Runtime& runtime_of(const std::string& name) {
  return name == "checked" ? checked::runtime() : load_module(name);
}

std::vector<std::string> split_list(const std::string& list, const char* setting) {
  std::vector<std::string> items;
  std::istringstream stream(list + ",");
  for (std::string item; std::getline(stream, item, ',');) {
    std::erase(item, ' ');
    if (item.empty() || std::count(items.begin(), items.end(), item) > 0) {
      throw Error(fmt::format("the list of {}, `{}`, has an empty or repeated entry.", setting, list));
    }
    items.push_back(item);
  }
  return items;
}

/// Parses a list such as "0,2". Returns no list for "all".
std::optional<std::vector<int>> parse_devices(const std::string& list) {
  if (list == "all") return std::nullopt;
  std::vector<int> indices;
  for (const std::string& item : split_list(list, "devices")) {
    int& index = indices.emplace_back();
    const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), index);
    if (error != std::errc() || end != item.data() + item.size() || index < 0) {
      throw Error(fmt::format("the devices are `{}`, but must be `all` or numbers such as `0,2`.", list));
    }
  }
  return indices;
}

std::vector<int> chosen_devices(const std::string& name, int count, const Settings& settings) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  std::vector<int> chosen = parse_devices(settings.runtime.devices).value_or(all);
  for (const int index : chosen) {
    if (index >= count)
      throw Error(fmt::format("the {} back end has no device {}, only: {}.", name, index, fmt::join(all, ", ")));
  }
  return chosen;
}

/// Loading the runtime of HIP or SYCL takes a while, so `auto` skips it where Linux has no device file for such a GPU.
bool may_have_gpu(const std::string& name) {
  return name == "cuda" || std::filesystem::exists(name == "hip" ? "/dev/kfd" : "/dev/dri");
}

void print_warning(const std::string& warning) {
  fmt::print(stderr, "pixeltrack: warning: {}\n", warning);
}

/// Opens the devices that the settings name, but no more than `most` of them.
class Opener {
 public:
  Opener(const Conditions* conditions, const Settings& settings, const Note& note, std::size_t most,
         const Note& warn = nullptr)
      : conditions_(conditions),
        settings_(settings),
        note_(note ? note : [](const std::string&) {}),
        warn_(warn ? warn : print_warning),
        most_(most) {}

  Backends open() && {
    check_runtime_settings(settings_.runtime);
    if (settings_.runtime.backend == "auto") {
      add_best();
    } else {
      for (const std::string& name : split_list(settings_.runtime.backend, "back ends")) add_named(name);
    }
    return std::move(backends_);
  }

 private:
  void add_named(const std::string& name) {
    if (backends_.size() == most_) return;
    if (name == "cpu") return backends_.push_back(cpu::make_backend(conditions_, settings_));
    const Availability found = find_devices(name);
    if (found.devices.empty()) throw Error(fmt::format("the {} back end is unavailable: {}", name, found.reason));
    for (const int index : chosen_devices(name, static_cast<int>(found.devices.size()), settings_))
      add_device(name, index);
  }

  void add_device(const std::string& name, int index) {
    if (backends_.size() == most_) return;
    backends_.push_back(make_device_backend(name, runtime_of(name), index, conditions_, settings_));
  }

  void add_best() {
    for (const std::string name : {"cuda", "hip", "sycl"}) add_usable_gpus(name);
    if (!backends_.empty())
      return note_(fmt::format("auto chose the usable GPUs, of which there are {}", backends_.size()));
    if (settings_.runtime.devices != "all")
      throw Error("devices were named, but there is no usable GPU; `--list-backends` says why.");
    note_("auto chose cpu, since there is no usable GPU; `--list-backends` says why");
    add_named("cpu");
  }

  void add_usable_gpus(const std::string& name) {
    // SYCL may offer the same cards as CUDA and HIP, so it is tried only if those have found none.
    if (!may_have_gpu(name) || (name == "sycl" && !backends_.empty())) return;
    std::vector<DeviceInfo> devices;
    try {
      devices = runtime_of(name).devices();
    } catch (const UnusableDriver& error) {
      return warn_(fmt::format("auto cannot use the {} back end: {}", name, error.what()));
    } catch (const std::exception&) {
      // It was not built, or has no driver or device, as on most machines without a GPU.
      return;
    }
    if (!devices.front().is_gpu) return;
    for (const int index : chosen_devices(name, static_cast<int>(devices.size()), settings_)) {
      try {
        add_device(name, index);
      } catch (const Error& error) {
        if (settings_.runtime.devices != "all") throw;
        warn_(error.what());
      }
    }
  }

  const Conditions* conditions_;
  const Settings& settings_;
  Note note_;
  Note warn_;
  std::size_t most_;
  Backends backends_;
};

}  // namespace

Availability find_devices(const std::string& name) {
  if (name == "cpu") return {{cpu::describe_device(cpu::supported_instruction_sets().front())}, ""};
  Availability found;
  try {
    for (const DeviceInfo& device : runtime_of(name).devices()) found.devices.push_back(device.description);
  } catch (const std::exception& error) {
    found.reason = error.what();
    std::replace(found.reason.begin(), found.reason.end(), '\n', ' ');
  }
  return found;
}

std::string list_backends() {
  std::string lines;
  for (const char* name : kBackendNames) {
    const Availability found = find_devices(name);
    lines += fmt::format("{:8} {:12}{}", name, found.devices.empty() ? "unavailable" : "available", found.reason);
    for (std::size_t i = 0; i < found.devices.size(); ++i)
      lines += fmt::format("{}{}: {}", i > 0 ? "; " : "", i, found.devices[i]);
    lines += '\n';
  }
  return lines;
}

void check_runtime_settings(const RuntimeSettings& settings) {
  parse_allocator_mode(settings.allocator);
  parse_devices(settings.devices);
  if (settings.backend == "auto") return;
  for (const std::string& name : split_list(settings.backend, "back ends")) {
    if (std::find(kBackendNames.begin(), kBackendNames.end(), name) == kBackendNames.end()) {
      throw Error(fmt::format("there is no back end `{}`. Give `auto` alone, or any of: {}.", name,
                              fmt::join(kBackendNames, ", ")));
    }
  }
}

Backends make_backends(const Conditions& conditions, const Settings& settings, const Note& note) {
  return Opener(&conditions, settings, note, SIZE_MAX).open();
}

Backends open_backends(const Settings& settings, const Note& note, const Note& warn) {
  return Opener(nullptr, settings, note, SIZE_MAX, warn).open();
}

std::unique_ptr<Backend> make_backend(const Conditions& conditions, const Settings& settings) {
  return std::move(Opener(&conditions, settings, nullptr, 1).open().front());
}

}  // namespace pixeltrack
