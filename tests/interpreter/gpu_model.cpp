// The program behind scripts/gpu-model, which describes its flags. The `cuda` back end is linked into it together with
// the interpreter, so it can read the profile of each launch.
#include <fmt/core.h>
#include <getopt.h>
#include <unistd.h>

#include <charconv>
#include <stdexcept>

#include "engine/device/device_backend.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "engine/formats/result_tables.h"
#include "engine/model/results.h"
#include "engine/settings/settings_file.h"
#include "tests/interpreter/cuda_runtime.h"
#include "tests/interpreter/report.h"

extern "C" pixeltrack::Runtime* pixeltrack_runtime(const char* version, std::size_t stamp);

namespace pixeltrack::ptx {
namespace {

struct Options {
  std::string data;
  int events = 32;
  std::string output;
  std::string config;
  std::vector<std::string> lines;
};

int read_event_count(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error == std::errc() && end == text.end() && count >= 1 && count <= kMaxBatchSize) return count;
  throw std::invalid_argument(fmt::format("--events is `{}`, but must be from 1 to {}", text, kMaxBatchSize));
}

Options read_options(int argc, char** argv) {
  constexpr std::array<option, 6> kFlags = {{{"data", required_argument, nullptr, 'd'},
                                             {"events", required_argument, nullptr, 'e'},
                                             {"output", required_argument, nullptr, 'o'},
                                             {"config", required_argument, nullptr, 'c'},
                                             {"lines", required_argument, nullptr, 'l'}}};
  Options options;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", kFlags.data(), nullptr)) != -1;) {
    if (flag == 'd') options.data = optarg;
    if (flag == 'e') options.events = read_event_count(optarg);
    if (flag == 'o') options.output = optarg;
    if (flag == 'c') options.config = optarg;
    if (flag == 'l') options.lines.emplace_back(optarg);
    if (flag == '?') throw std::invalid_argument("`scripts/gpu-model --help` lists the flags");
  }
  if (optind < argc) throw std::invalid_argument(fmt::format("`{}` belongs to no flag", argv[optind]));
  if (options.data.empty()) throw std::invalid_argument("--data must name the folder of a data set");
  return options;
}

/// Returns whether every event has a result.
bool model_batch(const Options& options) {
  Settings settings = read_settings(options.config);
  apply_environment(environ, settings);
  const Conditions conditions = read_conditions(options.data);
  const std::vector<RawEvent> raw = read_events(options.data, options.events);
  settings.runtime.batch_size = static_cast<int>(raw.size());
  settings.runtime.streams = 1;
  std::optional<ResultTables> tables;
  if (!options.output.empty()) tables.emplace(options.output);

  std::vector<Event> events(raw.size());
  std::vector<Result> results(raw.size());
  std::vector<Work> batch(raw.size());
  for (std::size_t i = 0; i < raw.size(); ++i) {
    events[i] = {.fragments = raw[i].fragments(), .products = tables ? ResultTables::kProducts : Products()};
    batch[i] = {&events[i], &results[i]};
  }
  // The back end warms up as it is made, before the profiling starts.
  Runtime& runtime = *pixeltrack_runtime(PIXELTRACK_VERSION, kModuleStamp);
  const std::unique_ptr<Backend> backend = make_device_backend("cuda", runtime, 0, &conditions, settings);
  const std::unique_ptr<Worker> worker = backend->make_worker();
  start_profiling();
  worker->reconstruct(batch);
  if (!worker->fault().empty()) throw std::runtime_error(worker->fault());
  const std::vector<Profile> launches = stop_profiling();

  bool all_well = true;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (tables) tables->add(i + 1, results[i]);
    if (results[i].status == Status::kOk) continue;
    fmt::print(stderr, "event {} has no result ({}): {}\n", i + 1, name(results[i].status), results[i].message);
    all_well = false;
  }
  if (tables) tables->close();

  fmt::print("One batch of {} events on the PTX interpreter, which returns {}.\n", raw.size(),
             tables ? "hits and rejected tracks too, for the tables" : "good tracks and vertices");
  fmt::print("Times come from a model of an H100 with assumed rates. None is a measurement.\n\n");
  print_kernels(launches, raw.size());
  for (const std::string& kernel : options.lines) print_lines(launches, raw.size(), kernel);
  print_totals(launches, raw.size());
  return all_well;
}

}  // namespace
}  // namespace pixeltrack::ptx

int main(int argc, char** argv) {
  try {
    return pixeltrack::ptx::model_batch(pixeltrack::ptx::read_options(argc, argv)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu-model: %s\n", error.what());
    return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1;
  }
}
