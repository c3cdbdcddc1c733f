// pixeltrack_engine._native. Its only user is the package `pixeltrack` of the same version, which checks the arguments.
#include <fmt/ranges.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/engine.h"
#include "bindings/event_stream.h"
#include "bindings/hit_files.h"
#include "bindings/simulation.h"
#include "bindings/without_gil.h"
#include "engine/model/results.h"
#include "engine/settings/settings_file.h"
#include "engine/settings/shipped_files.h"
#include "pixeltrack/error.h"

namespace pixeltrack::python {
namespace {

Settings read_offer(const std::optional<std::filesystem::path>& data,
                    const std::optional<std::filesystem::path>& config) {
  Settings settings = read_settings(config.value_or(""));
  if (data) settings.conditions = {covering_every_run(*data)};
  if (settings.conditions.empty()) {
    throw Error("there are no conditions: name the folder of a data set, or a config that lists `[[conditions]]`.");
  }
  return settings;
}

std::vector<std::string> preset_names(const Settings& settings) {
  std::vector<std::string> names = {kDefaultPreset};
  for (const Preset& preset : settings.presets) names.push_back(preset.name);
  const std::vector<std::string> shipped = shipped_presets();
  names.insert(names.end(), shipped.begin(), shipped.end());
  return names;
}

/// The settings of one preset, as a file of its own would have them.
Settings chosen_settings(Settings settings, const std::string& preset, const std::vector<SettingChange>& changes) {
  choose_preset(settings, preset);
  change_settings(changes, settings);
  settings.presets.clear();
  settings.conditions.clear();
  return settings;
}

nb::dict describe_engine(const PresetOnEngine& preset) {
  std::vector<std::string> names;
  std::vector<std::string> devices;
  for (const auto& backend : preset.engine().backends()) {
    if (std::ranges::count(names, backend->name()) == 0) names.push_back(backend->name());
    devices.push_back(backend->device());
  }
  std::vector<std::string> detectors;
  bool has_readout = false;
  for (const ConditionsSet& set : preset.catalogue().sets()) {
    if (std::ranges::count(detectors, set.detector) == 0) detectors.push_back(set.detector);
    has_readout = has_readout || set.has_readout;
  }
  nb::dict info;
  info["backend"] = fmt::format("{}", fmt::join(names, ","));
  info["device"] = fmt::format("{}", fmt::join(devices, ", "));
  info["threads"] = preset.engine().scheduler().threads();
  info["inputs"] = has_readout ? nb::make_tuple("raw", "hits") : nb::make_tuple("hits");
  info["detectors"] = nb::tuple(nb::cast(detectors));
  return info;
}

std::vector<std::uint32_t> feds_for(const PresetOnEngine& preset, nb::handle event) {
  const std::shared_ptr<const NamedSetup> setup = preset.find(run_time_of(event));
  if (!setup) throw Error(preset.why_not_found(run_time_of(event)));
  return setup->region_map->feds_for(regions_of(event), beam_spot_of(event));
}

/// A message may hold a path, which need not be UTF-8.
void translate_error(const std::exception_ptr& thrown, void* python_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object message = nb::steal(PyUnicode_DecodeFSDefault(error.what()));
    if (message.is_valid()) PyErr_SetObject(static_cast<PyObject*>(python_type), message.ptr());
  }
}

void bind_products(nb::module_& module) {
  nb::enum_<Grade> grades(module, "Grade");
  for (std::size_t i = 0; i < kGradeNames.size(); ++i) {
    grades.value(std::string(kGradeNames[i]).c_str(), static_cast<Grade>(i));
  }
  nb::class_<Products>(module, "Products")
      .def(nb::init())
      .def_rw("hits", &Products::hits)
      .def_rw("pixels", &Products::pixels)
      .def_rw("rejected_tracks", &Products::rejected_tracks)
      .def_rw("long_tracks", &Products::long_tracks)
      .def_rw("least_grade", &Products::least_grade)
      .def_rw("track_details", &Products::track_details)
      .def_rw("track_hits", &Products::track_hits)
      .def_rw("vertex_positions", &Products::vertex_positions)
      .def_rw("stop_after_hits", &Products::stop_after_hits);
}

void bind_reconstruction(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Settings>(module, "Settings")
      .def("presets", &preset_names)
      .def("choose", &chosen_settings)
      .def("text", &format_settings);
  module.def("read_settings", &read_offer, "data"_a.none(), "config"_a.none());

  nb::class_<Engine>(module, "Engine")
      .def("capacity", [](Engine& engine) { return engine.scheduler().capacity(); })
      .def("take_warnings", &Engine::take_warnings);
  module.def(
      "open_engine", [](const Settings& chosen) { return make_for_this_process<Engine>(chosen); },
      nb::call_guard<WithoutGil>());

  nb::class_<PresetOnEngine>(module, "PresetOnEngine").def("describe", &describe_engine).def("feds_for", &feds_for);
  module.def(
      "prepare",
      [](const std::shared_ptr<Engine>& engine, const Settings& offered, const std::string& name,
         const Settings& chosen) {
        engine->refuse_if_forked();
        return make_for_this_process<PresetOnEngine>(engine, offered, name, chosen.reconstruction);
      },
      nb::call_guard<WithoutGil>());

  nb::class_<EventStream>(module, "EventStream")
      .def(nb::init<std::shared_ptr<PresetOnEngine>, const Products&, std::optional<double>>(), "preset"_a,
           "products"_a, "budget_seconds"_a.none())
      .def("submit", &EventStream::submit)
      .def("take", &EventStream::take)
      .def("close", &EventStream::close);
}

}  // namespace
}  // namespace pixeltrack::python

NB_MODULE(_native, module) {
  using namespace pixeltrack::python;
  // A script may well end while it still holds results.
  nb::set_leak_warnings(false);
  module.attr("version") = PIXELTRACK_VERSION;
  const nb::exception<pixeltrack::Error> error(module, "Error");
  nb::register_exception_translator(&translate_error, error.ptr());
  Array::bind(module);
  bind_hit_files(module);
  bind_products(module);
  bind_reconstruction(module);
  bind_simulation(module);
}
