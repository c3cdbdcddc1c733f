#include "bindings/simulation.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "bindings/hit_files.h"
#include "bindings/without_gil.h"
#include "data/data_sets.h"
#include "data/simulator.h"
#include "data/truth_tables.h"
#include "engine/formats/conditions_files.h"

namespace pixeltrack::python {
namespace {

template <class Row, class Number>
nb::object true_column(const std::vector<Row>& rows, Number Row::*member) {
  return number_column<Number>(rows, member).to_numpy();
}

/// The three tables, each a dict of columns with the names of true_*.csv.
nb::tuple true_tables(const sim::Truth& truth, bool names_hits) {
  using sim::TrueCollision, sim::TrueCrossing, sim::TrueParticle;
  nb::dict collisions;
  collisions["kind"] = name_column(truth.collisions, &TrueCollision::kind, sim::kCollisionKinds).to_numpy();
  collisions["x"] = true_column(truth.collisions, &TrueCollision::x);
  collisions["y"] = true_column(truth.collisions, &TrueCollision::y);
  collisions["z"] = true_column(truth.collisions, &TrueCollision::z);

  nb::dict particles;
  particles["collision"] = true_column(truth.particles, &TrueParticle::collision);
  particles["process"] = name_column(truth.particles, &TrueParticle::process, sim::kProcesses).to_numpy();
  particles["pdg"] = true_column(truth.particles, &TrueParticle::pdg);
  particles["charge"] = true_column(truth.particles, &TrueParticle::charge);
  particles["pt"] = true_column(truth.particles, &TrueParticle::pt);
  particles["eta"] = true_column(truth.particles, &TrueParticle::eta);
  particles["phi"] = true_column(truth.particles, &TrueParticle::phi);
  particles["tip"] = true_column(truth.particles, &TrueParticle::tip);
  particles["zip"] = true_column(truth.particles, &TrueParticle::zip);
  particles["layers"] = true_column(truth.particles, &TrueParticle::layers);

  nb::dict crossings;
  crossings["particle"] = true_column(truth.crossings, &TrueCrossing::particle);
  crossings["module"] = true_column(truth.crossings, &TrueCrossing::module);
  crossings["x_local"] = true_column(truth.crossings, &TrueCrossing::x_local);
  crossings["y_local"] = true_column(truth.crossings, &TrueCrossing::y_local);
  crossings["length_x"] = true_column(truth.crossings, &TrueCrossing::length_x);
  crossings["length_y"] = true_column(truth.crossings, &TrueCrossing::length_y);
  if (names_hits) crossings["hit"] = true_column(truth.crossings, &TrueCrossing::hit);
  return nb::make_tuple(collisions, particles, crossings);
}

template <class AnySimulator>
auto simulate_without_gil(const AnySimulator& simulator, std::uint64_t number) {
  const WithoutGil released;
  return simulator.simulate(number);
}

nb::tuple simulate_raw(const sim::Simulator& simulator, std::uint64_t number) {
  const sim::SimulatedEvent event = simulate_without_gil(simulator, number);
  nb::list fragments;
  for (const Fragment& fragment : event.raw.fragments()) {
    fragments.append(nb::make_tuple(fragment.fed, nb::bytes(fragment.bytes.data(), fragment.bytes.size())));
  }
  return nb::make_tuple(fragments, true_tables(event.truth, false));
}

nb::tuple simulate_hits(const sim::HitSimulator& simulator, std::uint64_t number) {
  const sim::SimulatedHits event = simulate_without_gil(simulator, number);
  return nb::make_tuple(hit_input_arguments(event.hits), true_tables(event.truth, true));
}

void bind_simulation_settings(nb::module_& module) {
  using sim::MuonGun, sim::SimulationSettings;
  nb::enum_<sim::Material>(module, "Material")
      .value("detector", sim::Material::kDetector)
      .value("fit", sim::Material::kFitModel);
  nb::enum_<sim::WordOrder>(module, "WordOrder")
      .value("modules", sim::WordOrder::kModules)
      .value("chips", sim::WordOrder::kChips);
  nb::class_<MuonGun>(module, "MuonGun")
      .def_rw("muons", &MuonGun::muons)
      .def_rw("min_pt", &MuonGun::min_pt)
      .def_rw("max_pt", &MuonGun::max_pt)
      .def_rw("min_eta", &MuonGun::min_eta)
      .def_rw("max_eta", &MuonGun::max_eta);
  nb::class_<SimulationSettings>(module, "SimulationSettings")
      .def_rw("seed", &SimulationSettings::seed)
      .def_rw("pileup", &SimulationSettings::pileup)
      .def_rw("hard_collision", &SimulationSettings::hard_collision)
      .def_rw("gun", &SimulationSettings::gun)
      .def_rw("material", &SimulationSettings::material)
      .def_rw("word_order", &SimulationSettings::word_order)
      .def_rw("noise", &SimulationSettings::noise)
      .def_rw("heavy_ion", &SimulationSettings::heavy_ion_density)
      .def_rw("b_jets", &SimulationSettings::b_jets)
      .def_rw("beam_offset", &SimulationSettings::beam_offset)
      .def_rw("dead_modules", &SimulationSettings::dead_modules)
      .def_rw("broken_clusters", &SimulationSettings::broken_clusters);
}

}  // namespace

void bind_simulation(nb::module_& module) {
  bind_simulation_settings(module);
  nb::class_<sim::Simulator>(module, "RawSimulator").def("simulate", &simulate_raw);
  nb::class_<sim::HitSimulator>(module, "HitSimulator").def("simulate", &simulate_hits);
  nb::class_<sim::Options>(module, "Simulation")
      .def(nb::init())
      .def_rw("conditions", &sim::Options::conditions)
      .def_rw("detector", &sim::Options::detector)
      .def_rw("settings", &sim::Options::simulation)
      .def("hit_simulator", &sim::load_hit_simulator)
      .def(
          "raw_simulator",
          [](const sim::Options& options) { return sim::Simulator(sim::load_conditions(options), options.simulation); })
      .def("write_conditions",
           [](const sim::Options& options, const std::filesystem::path& folder) {
             if (!options.detector.empty()) return sim::copy_detector(options, folder);
             write_conditions(folder, sim::load_conditions(options));
           })
      .def(
          "write",
          [](sim::Options options, const std::filesystem::path& folder, std::uint64_t events,
             const std::function<void()>& on_event) {
            options.output = folder.string();
            options.events = events;
            options.on_event = on_event;
            sim::write_data_set(options);
          },
          nb::call_guard<WithoutGil>());
}

}  // namespace pixeltrack::python
