#include "backends/registry.h"

#include <fmt/core.h>

#include "backends/cpu/cpu_backend.h"
#include "pixeltrack/error.h"

namespace pixeltrack {

std::unique_ptr<Backend> make_backend(const Conditions& conditions, const Settings& settings) {
  const std::string& name = settings.runtime.backend;
  if (name == "auto" || name == "cpu") return cpu::make_backend(conditions, settings);
  throw Error(fmt::format("there is no back end `{}`. This build has: auto, cpu.", name));
}

}  // namespace pixeltrack
