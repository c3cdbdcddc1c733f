// Each micro-benchmark is defined once, and main.cpp runs it on every back end that it applies to.
#pragma once

#include <benchmark/benchmark.h>

#include <string>
#include <vector>

namespace pixeltrack::bench {

enum class Scope {
  kHost,      ///< needs no back end
  kBackends,  ///< runs on every back end that is available
  kDevices,   ///< runs on the available back ends that have a `Device`, which are all but cpu
};

struct Definition {
  const char* name;
  Scope scope;
  const char* measures;  ///< its description in docs/benchmarks.md
  void (*run)(benchmark::State& state, const std::string& backend);
};

std::vector<Definition> device_benchmarks();
std::vector<Definition> event_benchmarks();

}  // namespace pixeltrack::bench
