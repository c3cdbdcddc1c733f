// Runs each micro-benchmark on the back ends that it applies to. The program takes Google Benchmark's flags, or
// `--markdown` to print the list in docs/benchmarks.md.
#include <array>
#include <iostream>
#include <string_view>

#include "backends/registry.h"
#include "tests/benchmarks/definitions.h"

namespace pixeltrack::bench {
namespace {

std::vector<Definition> all_definitions() {
  std::vector<Definition> all = device_benchmarks();
  for (const Definition& definition : event_benchmarks()) all.push_back(definition);
  return all;
}

void print_list() {
  constexpr std::array kScopes = {"the host", "every back end", "all but `cpu`"};
  std::cout << "| benchmark | runs on | measures |\n|---|---|---|\n";
  for (const Definition& definition : all_definitions()) {
    std::cout << "| `" << definition.name << "` | " << kScopes.at(static_cast<std::size_t>(definition.scope)) << " | "
              << definition.measures << " |\n";
  }
}

void add([[maybe_unused]] const Definition& definition, [[maybe_unused]] const std::string& backend) {
#ifndef __clang_analyzer__  // The analyzer reports a leak inside Google Benchmark's header, beyond any NOLINT.
  benchmark::RegisterBenchmark((definition.name + ("/" + backend)).c_str(), definition.run, backend)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
#endif
}

void add_all() {
  std::vector<std::string> available;
  for (const std::string name : kBackendNames) {
    // The `checked` back end is slow on purpose.
    if (name != "checked" && !find_devices(name).devices.empty()) available.push_back(name);
  }
  for (const Definition& definition : all_definitions()) {
    if (definition.scope == Scope::kHost) {
      add(definition, "host");
      continue;
    }
    for (const std::string& backend : available) {
      if (definition.scope == Scope::kBackends || backend != "cpu") add(definition, backend);
    }
  }
}

}  // namespace
}  // namespace pixeltrack::bench

int main(int argc, char** argv) try {
  if (argc == 2 && argv[1] == std::string_view("--markdown")) {
    pixeltrack::bench::print_list();
    return 0;
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  pixeltrack::bench::add_all();
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "micro_benchmarks: " << error.what() << '\n';
  return 1;
}
