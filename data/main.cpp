// pixeltrack-sim: writes a data set of simulated events, with their truth.

#include <fmt/core.h>
#include <tbb/info.h>
#include <tbb/parallel_pipeline.h>

#include <charconv>
#include <filesystem>
#include <functional>
#include <tuple>
#include <utility>

#include "backends/registry.h"
#include "data/nominal_detector.h"
#include "data/simulator.h"
#include "data/truth_tables.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "engine/settings/program.h"

namespace pixeltrack::sim {
namespace {

struct Options {
  std::string output;
  std::string conditions;
  std::uint64_t events = 100;
  SimulationSettings simulation;
};

/// CLI11 by itself lets a negative or too large number wrap around, and reads a leading 0 as octal.
CLI::Validator whole_number_from(std::uint64_t least) {
  const auto normalise = [least](std::string& text) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < least) {
      return fmt::format("'{}' is not a whole number from {} to {}", text, least, UINT64_MAX);
    }
    text = std::to_string(value);
    return std::string();
  };
  return {normalise, ""};
}

CLI::Validator not_empty() {
  return {[](const std::string& text) { return std::string(text.empty() ? "the value is empty" : ""); }, ""};
}

Conditions load_conditions(const Options& options) {
  if (options.conditions.empty()) return nominal_conditions();
  std::error_code missing;
  if (std::filesystem::equivalent(options.conditions, options.output, missing)) {
    throw Error(
        fmt::format("{}: this is the folder of --conditions, whose files would be overwritten. "
                    "Give another for --output.",
                    options.output));
  }
  Conditions conditions = read_conditions(options.conditions);
  if (!conditions.readout) {
    throw Error(fmt::format("{}: these conditions have no readout, so no raw data can be simulated for them.",
                            options.conditions));
  }
  return conditions;
}

/// Simulates events 1 to `events` on all cores, and hands them to `take` one at a time.
void simulate_in_order(const Simulator& simulator, std::uint64_t events,
                       const std::function<void(const SimulatedEvent&)>& take) {
  std::uint64_t started = 0;
  const auto count = [&](tbb::flow_control& control) {
    if (++started > events) control.stop();
    return started;
  };
  const auto simulate = [&](std::uint64_t number) { return simulator.simulate(number); };
  tbb::parallel_pipeline(2 * tbb::info::default_concurrency(),
                         tbb::make_filter<void, std::uint64_t>(tbb::filter_mode::serial_in_order, count) &
                             tbb::make_filter<std::uint64_t, SimulatedEvent>(tbb::filter_mode::parallel, simulate) &
                             tbb::make_filter<SimulatedEvent, void>(tbb::filter_mode::serial_in_order, take));
}

Counts reconstruct(Worker& worker, const RawEvent& raw, std::uint64_t number) {
  const Event event{.fragments = raw.fragments()};
  Result result;
  const Work work{&event, &result};
  worker.reconstruct({&work, 1});
  if (result.status != Status::kOk) {
    throw Error(fmt::format("event {} cannot be reconstructed for the count files: {}", number, result.message));
  }
  return result.counts;
}

void print_averages(const std::vector<Counts>& counts) {
  const auto mean = [&](std::uint32_t Counts::*count) {
    double sum = 0;
    for (const Counts& event : counts) sum += event.*count;
    return sum / static_cast<double>(counts.size());
  };
  fmt::print("Per event: {:.0f} words, {:.0f} hits, {:.0f} n-tuplets, {:.0f} tracks, {:.1f} vertices\n",
             mean(&Counts::words), mean(&Counts::hits), mean(&Counts::ntuplets), mean(&Counts::tracks),
             mean(&Counts::vertices));
}

void write_data_set(const Options& options) {
  const std::filesystem::path folder = options.output;
  const Conditions conditions = load_conditions(options);
  const Simulator simulator(conditions, options.simulation);
  Settings settings;
  settings.runtime.backend = "cpu";
  const std::unique_ptr<Backend> backend = make_backend(conditions, settings);
  const std::unique_ptr<Worker> worker = backend->make_worker();

  // The count files are emptied first, so that a run that is cut short does not leave the counts of an earlier run.
  std::vector<Counts> counts;
  write_expected_counts(folder, counts);
  write_conditions(folder, conditions);
  OutputFile raw(folder / kRawFileName);
  TruthTables truth(folder);
  simulate_in_order(simulator, options.events, [&](const SimulatedEvent& event) {
    const std::uint64_t number = counts.size() + 1;
    write_event(raw, event.raw.fragments());
    truth.add(number, event.truth);
    counts.push_back(reconstruct(*worker, event.raw, number));
  });
  raw.close();
  truth.close();
  write_expected_counts(folder, counts);
  fmt::print("Wrote {} events to {}\n", counts.size(), options.output);
  print_averages(counts);
}

/// The simulator checks the ranges. The flags write to `settings`, once they are parsed.
void add_muon_flags(CLI::App& app, SimulationSettings& settings) {
  MuonGun& gun = settings.gun;
  CLI::Option* muons =
      app.add_option("--muons", gun.muons,
                     "Single muons per event, in place of the hard collision and of the default pile-up")
          ->type_name("N")
          ->transform(whole_number_from(1));
  const auto add_range = [&](const std::string& flag, const std::string& what, double& low, double& high) {
    const auto store = [&low, &high](const std::pair<double, double>& range) { std::tie(low, high) = range; };
    app.add_option_function<std::pair<double, double>>(flag, store, fmt::format("{} (default: {} {})", what, low, high))
        ->type_name("MIN MAX")
        ->check(not_empty())
        ->needs(muons);
  };
  add_range("--muon-pt", "The muons' pT in GeV", gun.min_pt, gun.max_pt);
  add_range("--muon-eta", "The muons' eta", gun.min_eta, gun.max_eta);
  app.final_callback([&app, &settings] {
    settings.hard_collision = settings.gun.muons == 0;
    if (!settings.hard_collision && app.count("--pileup") == 0) settings.pileup = 0;
  });
}

int run(int argc, char** argv) {
  CLI::App app("Simulates collisions in the CMS pixel detector, and writes a data set with its truth.",
               "pixeltrack-sim");
  app.footer("Example:\n  pixeltrack-sim --output sample --events 100 --pileup 50 --seed 1");
  Options options;
  app.add_option("--output", options.output, "Folder to write; a data set that is there is replaced")
      ->type_name("DIR")
      ->check(not_empty())
      ->required();
  app.add_option("--events", options.events, "Number of events")
      ->type_name("N")
      ->transform(whole_number_from(1))
      ->capture_default_str();
  app.add_option("--pileup", options.simulation.pileup,
                 fmt::format("Mean number of soft collisions beside the hard one, from 0 to {}", kMaxPileup))
      ->type_name("MU")
      ->check(not_empty())
      ->capture_default_str();
  app.add_option("--seed", options.simulation.seed, "The same seed gives the same events")
      ->type_name("S")
      ->transform(whole_number_from(0))
      ->capture_default_str();
  app.add_option("--conditions", options.conditions, "Data set whose detector to use in place of the nominal one")
      ->type_name("DIR")
      ->check(not_empty());
  add_muon_flags(app, options.simulation);
  const auto set_material = [&](const std::string& name) {
    options.simulation.material = name == "fit" ? Material::kFitModel : Material::kDetector;
  };
  app.add_option_function<std::string>("--material", set_material,
                                       "The detector's matter (default), or just the scattering that the fits assume")
      ->type_name("MODEL")
      ->check(CLI::IsMember({"detector", "fit"}));
  return run_program(app, argc, argv, [&] {
    write_data_set(options);
    return 0;
  });
}

}  // namespace
}  // namespace pixeltrack::sim

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in declaring flags throws
  return pixeltrack::sim::run(argc, argv);
}
