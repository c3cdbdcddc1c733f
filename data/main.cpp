// pixeltrack-sim: writes a data set of simulated events, with their truth.

#include <fmt/core.h>
#include <tbb/global_control.h>

#include <optional>
#include <tuple>
#include <utility>

#include "data/data_sets.h"
#include "engine/settings/program.h"
#include "engine/system/progress_bar.h"

namespace pixeltrack::sim {
namespace {

CLI::Validator not_empty() {
  return {[](const std::string& text) { return std::string(text.empty() ? "the value is empty" : ""); }, ""};
}

/// The flags write to `settings` when they are parsed. It is the simulator that checks their ranges.
void add_muon_flags(CLI::App& app, SimulationSettings& settings) {
  MuonGun& gun = settings.gun;
  CLI::Option* muons =
      app.add_option("--muons", gun.muons,
                     "Single muons per event, in place of the hard collision and of the default pile-up")
          ->type_name("N")
          ->transform(whole_number(1));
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
    settings.hard_collision = settings.gun.muons == 0 && app.count("--zero-bias") == 0;
    if (app.count("--muons") + app.count("--heavy-ion") > 0 && app.count("--pileup") == 0) settings.pileup = 0;
  });
}

void add_collision_flags(CLI::App& app, SimulationSettings& settings) {
  app.add_flag("--zero-bias")->description("Only the pile-up, without a hard collision");
  app.add_option("--heavy-ion", settings.heavy_ion_density,
                 "One collision of lead ions with N charged hadrons per unit of eta (2000 if central), and by default "
                 "no pile-up")
      ->type_name("N")
      ->check(CLI::Range(1., kMaxHeavyIonDensity).description(""))
      ->excludes("--zero-bias", "--muons");
  app.add_option("--b-jets", settings.b_jets, "The share of the hard collision's jets that have a displaced b decay")
      ->type_name("SHARE")
      ->check(not_empty())
      ->excludes("--zero-bias", "--muons", "--heavy-ion");
  app.add_option("--beam-offset", settings.beam_offset, "In cm: how far the true beam is from that of the conditions")
      ->type_name("X,Y")
      ->delimiter(',')
      ->check(not_empty());
}

void add_damage_flags(CLI::App& app, SimulationSettings& settings) {
  const auto add = [&](const char* flag, double& share, const char* description) {
    app.add_option(flag, share, description)->type_name("SHARE")->check(not_empty())->excludes("--detector");
  };
  add("--dead-modules", settings.dead_modules, "The share of the modules that send nothing, from 0 to 1");
  add("--broken-clusters", settings.broken_clusters,
      "The share of the long clusters in the innermost layer that lose a column");
}

void add_frd_output_flags(CLI::App& app, Options& options) {
  // No file of a data set has this ending, so none can be overwritten by mistake.
  const auto check_ending = [](const std::string& name) {
    return name.ends_with(".raw") ? "" : "the name must end in .raw";
  };
  CLI::Option* frd = app.add_option("--frd", options.frd, "Also write the events to this file, in CMS's FRD format")
                         ->type_name("FILE.raw")
                         ->check(CLI::Validator(check_ending, ""))
                         ->excludes("--detector");
  add_run_flags(app, options.time.run, options.time.lumisection);
  app.get_option("--run")->needs(frd);
  app.get_option("--lumisection")->needs(frd);
}

std::string write_with_progress(Options options, std::size_t threads) {
  std::optional<tbb::global_control> limit;
  if (threads > 0) limit.emplace(tbb::global_control::max_allowed_parallelism, threads);
  ProgressBar bar;
  std::uint64_t done = 0;
  options.on_event = [&] {
    ++done;
    bar.show(done, static_cast<double>(done) / static_cast<double>(options.events));
  };
  return write_data_set(options);
}

int run(int argc, char** argv) {
  CLI::App app("Simulates collisions in the CMS pixel detector or in another, and writes a data set with its truth.",
               "pixeltrack-sim");
  app.footer("Example:\n  pixeltrack-sim --output sample --events 100 --pileup 50 --seed 1");
  Options options;
  app.add_option("--output", options.output, "Folder to write; a data set that is there is replaced")
      ->type_name("DIR")
      ->check(not_empty())
      ->required();
  app.add_option("--events", options.events, fmt::format("Events to simulate (default: {})", options.events))
      ->type_name("N")
      ->transform(whole_number(1));
  app.add_option("--pileup", options.simulation.pileup,
                 fmt::format("Mean number of soft collisions beside the hard one, from 0 to {} (default: {})",
                             kMaxPileup, options.simulation.pileup))
      ->type_name("MU")
      ->check(not_empty());
  app.add_option("--seed", options.simulation.seed,
                 fmt::format("The same seed gives the same events (default: {})", options.simulation.seed))
      ->type_name("S")
      ->transform(whole_number(0));
  app.add_option("--conditions", options.conditions,
                 "A data set whose geometry and calibration to use (default: those of the detector as designed)")
      ->type_name("DIR")
      ->check(not_empty());
  CLI::Option* detector =
      app.add_option("--detector", options.detector,
                     "Simulate hits, not raw data, in another detector: cms-phase2, or a detector.toml")
          ->type_name("FILE")
          ->check(not_empty())
          ->excludes("--conditions");
  app.add_option("--noise", options.simulation.noise,
                 fmt::format("Noise hits for each hit of a particle (default: {})", options.simulation.noise))
      ->type_name("SHARE")
      ->check(not_empty())
      ->needs(detector);
  const auto set_order = [&](const std::string& name) {
    options.simulation.word_order = name == "chips" ? WordOrder::kChips : WordOrder::kModules;
  };
  app.add_option_function<std::string>(
         "--word-order", set_order,
         "The order of the raw data's pixels: as CMS's software sorts them (default), or as the detector sends them")
      ->type_name("modules|chips")
      ->check(CLI::IsMember({"modules", "chips"}).description(""))
      ->excludes(detector);
  std::size_t threads = 0;
  app.add_option("--threads", threads, "Threads; the events do not depend on it (default: 0, for one on each core)")
      ->type_name("N")
      ->transform(whole_number(0, kMaxThreads));
  add_frd_output_flags(app, options);
  add_muon_flags(app, options.simulation);
  add_collision_flags(app, options.simulation);
  add_damage_flags(app, options.simulation);
  const auto set_material = [&](const std::string& name) {
    options.simulation.material = name == "fit" ? Material::kFitModel : Material::kDetector;
  };
  app.add_option_function<std::string>("--material", set_material,
                                       "What particles pass through: the detector's material (default), or just the "
                                       "scattering that the track fits assume")
      ->type_name("detector|fit")
      ->check(CLI::IsMember({"detector", "fit"}).description(""));
  group_flags(
      app, "Collisions",
      {"--pileup", "--zero-bias", "--heavy-ion", "--b-jets", "--muons", "--muon-pt", "--muon-eta", "--beam-offset"});
  group_flags(
      app, "The detector",
      {"--conditions", "--detector", "--noise", "--word-order", "--material", "--dead-modules", "--broken-clusters"});
  group_flags(app, "CMS's own format", {"--frd", "--run", "--lumisection"});
  return run_program(app, argc, argv, [&] {
    fmt::print("Wrote {} events to {}\nPer event: {}\n", options.events, options.output,
               write_with_progress(options, threads));
    return 0;
  });
}

}  // namespace
}  // namespace pixeltrack::sim

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in declaring flags throws
  return pixeltrack::sim::run(argc, argv);
}
