#include "data/data_sets.h"

#include <fmt/core.h>
#include <tbb/info.h>
#include <tbb/parallel_pipeline.h>

#include <filesystem>

#include "backends/registry.h"
#include "data/nominal_detector.h"
#include "data/simulator.h"
#include "data/truth_tables.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/conditions_layout.h"
#include "engine/formats/event_files.h"
#include "engine/formats/frd_files.h"
#include "engine/formats/result_tables.h"
#include "engine/settings/shipped_files.h"

namespace pixeltrack::sim {
namespace {

using conditions_layout::kDetectorFile;

std::filesystem::path detector_file(const Options& options) {
  const std::filesystem::path named = options.detector;
  std::filesystem::path file = std::filesystem::is_directory(named) ? named / kDetectorFile : named;
  if (std::filesystem::exists(file)) return file;
  return find_shipped(fmt::format("detectors/{}/{}", options.detector, kDetectorFile)).value_or(file);
}

/// Simulates events 1 to `events` on all cores, and hands them to `take` one at a time.
template <class AnySimulator, class Take>
void simulate_in_order(const AnySimulator& simulator, std::uint64_t events, const Take& take) {
  using Simulated = decltype(simulator.simulate(0));
  std::uint64_t started = 0;
  const auto count = [&](tbb::flow_control& control) {
    if (++started > events) control.stop();
    return started;
  };
  const auto simulate = [&](std::uint64_t number) { return simulator.simulate(number); };
  tbb::parallel_pipeline(2 * tbb::info::default_concurrency(),
                         tbb::make_filter<void, std::uint64_t>(tbb::filter_mode::serial_in_order, count) &
                             tbb::make_filter<std::uint64_t, Simulated>(tbb::filter_mode::parallel, simulate) &
                             tbb::make_filter<Simulated, void>(tbb::filter_mode::serial_in_order, take));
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

std::string describe_mean(const std::vector<Counts>& counts) {
  const auto mean = [&](std::uint32_t Counts::*count) {
    double sum = 0;
    for (const Counts& event : counts) sum += event.*count;
    return sum / static_cast<double>(counts.size());
  };
  return fmt::format("{:.0f} words, {:.0f} hits, {:.0f} n-tuplets, {:.0f} tracks, {:.1f} vertices",
                     mean(&Counts::words), mean(&Counts::hits), mean(&Counts::ntuplets), mean(&Counts::tracks),
                     mean(&Counts::vertices));
}

/// A folder of conditions holds Phase-1's files or a detector.toml. Neither kind replaces the other, since the files of
/// the other kind may be the only copy of a detector that someone has described.
void refuse_other_kind(const std::filesystem::path& folder, bool holds_other_kind) {
  if (!holds_other_kind) return;
  throw Error(
      fmt::format("{}: it holds the conditions of another kind of detector. Give another --output.", folder.string()));
}

std::string hit_rows(std::uint64_t event, const OwnedHits& hits) {
  std::string text;
  for (std::size_t i = 0; i < hits.module.size(); ++i) {
    text += fmt::format("{},{},{},{},{},{},{},{}\n", event, i, hits.module[i], hits.x[i], hits.y[i], hits.z[i],
                        hits.var_x[i], hits.var_y[i]);
  }
  return text;
}

std::string write_raw_data_set(const Options& options) {
  const std::filesystem::path folder = options.output;
  const Conditions conditions = load_conditions(options);
  refuse_other_kind(folder, holds_detector_file(folder));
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
  std::optional<FrdFileWriter> frd;
  if (!options.frd.empty()) frd.emplace(options.frd, options.time);
  TruthTables truth(folder);
  simulate_in_order(simulator, options.events, [&](const SimulatedEvent& event) {
    const std::uint64_t number = counts.size() + 1;
    write_event(raw, event.raw.fragments());
    if (frd) frd->write(event.raw);
    truth.add(number, event.truth);
    counts.push_back(reconstruct(*worker, event.raw, number));
    options.on_event();
  });
  raw.close();
  if (frd) frd->close();
  truth.close();
  write_expected_counts(folder, counts);
  return describe_mean(counts);
}

std::string write_hit_data_set(const Options& options) {
  const std::filesystem::path folder = options.output;
  const HitSimulator simulator = load_hit_simulator(options);
  refuse_other_kind(folder, holds_phase1_files(folder));

  copy_detector(options, folder);
  OutputFile hits(folder / kHitTableName);
  hits.write_text("event,hit,module,x,y,z,var_x,var_y\n");
  TruthTables truth(folder, true);
  std::uint64_t events = 0;
  std::uint64_t hit_count = 0;
  simulate_in_order(simulator, options.events, [&](const SimulatedHits& event) {
    hits.write_text(hit_rows(++events, event.hits));
    truth.add(events, event.truth);
    hit_count += event.hits.module.size();
    options.on_event();
  });
  hits.close();
  truth.close();
  return fmt::format("{:.0f} hits", static_cast<double>(hit_count) / static_cast<double>(events));
}

}  // namespace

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
    throw Error(fmt::format(
        "{}: these conditions have no readout, so no raw data can be simulated for them. --detector simulates hits.",
        options.conditions));
  }
  return conditions;
}

HitSimulator load_hit_simulator(const Options& options) {
  const std::filesystem::path file = detector_file(options);
  const DetectorDescription description = read_detector_file(file);
  try {
    return {description, options.simulation};
  } catch (const Error& error) {
    throw Error(fmt::format("cannot simulate {}: {}", file.string(), error.what()));
  }
}

void copy_detector(const Options& options, const std::filesystem::path& folder) {
  const std::filesystem::path file = detector_file(options);
  std::error_code no_copy_yet;
  if (std::filesystem::equivalent(file, folder / kDetectorFile, no_copy_yet)) return;
  const std::string text = read_shipped_or_file(file, nullptr, kMostDetectorMebibytes);
  OutputFile copy(folder / kDetectorFile);
  copy.write_text(text);
  copy.close();
}

std::string write_data_set(const Options& options) {
  return options.detector.empty() ? write_raw_data_set(options) : write_hit_data_set(options);
}

}  // namespace pixeltrack::sim
