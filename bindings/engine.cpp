#include "bindings/engine.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backends/registry.h"
#include "pixeltrack/error.h"

namespace pixeltrack::python {
namespace {

/// The presets of other detectors stay, since a catalogue wants one for each of its sets of conditions.
Settings offering(Settings settings, const std::string& name, const ReconstructionSettings& chosen) {
  std::erase_if(settings.presets, [&](const Preset& preset) {
    return preset.name == name || preset.reconstruction.detector == chosen.detector;
  });
  if (name == kDefaultPreset) {
    settings.reconstruction = chosen;
  } else {
    settings.presets.push_back({name, "", chosen});
  }
  return settings;
}

}  // namespace

Engine::Engine(const Settings& settings)
    : backends_(open_backends(settings, nullptr, [this](const std::string& warning) { warn(warning); })),
      scheduler_(backends_, {.threads = settings.server.threads,
                             .batch_wait_ms = settings.runtime.batch_wait_ms,
                             .on_fault = [this](const std::string& cause) { warn("a back end has failed: " + cause); },
                             .private_threads = true}) {}

void Engine::refuse_if_forked() const {
  if (is_forked()) throw Error("a Reconstructor does not survive a fork. Make one in each process.");
}

void Engine::warn(const std::string& warning) {
  const std::lock_guard lock(mutex_);
  warnings_.push_back(warning);
}

std::vector<std::string> Engine::take_warnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

PresetOnEngine::PresetOnEngine(std::shared_ptr<Engine> engine, const Settings& offered, const std::string& name,
                               const ReconstructionSettings& chosen)
    : engine_(std::move(engine)),
      catalogue_(engine_->backends(), offering(offered, name, chosen)),
      preset_(catalogue_.find_preset(name).value()) {
  const std::vector<ConditionsSet>& sets = catalogue_.sets();
  if (std::ranges::count(sets, chosen.detector, &ConditionsSet::detector) > 0) return;
  throw Error(fmt::format("the preset `{}` is for the detector `{}`, but {} describes `{}`.", name, chosen.detector,
                          sets.front().folder, sets.front().detector));
}

}  // namespace pixeltrack::python
