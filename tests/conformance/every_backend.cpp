#include "tests/conformance/every_backend.h"

#include "backends/cpu/cpu_backend.h"

namespace pixeltrack::test {
namespace {

std::vector<BackendChoice> choices() {
  std::vector<BackendChoice> all;
  for (const std::string& set : cpu::supported_instruction_sets()) all.push_back({"cpu", set});
  return all;
}

std::string choice_name(const testing::TestParamInfo<BackendChoice>& info) {
  return info.param.backend + (info.param.backend == "cpu" ? "_" + info.param.instruction_set : "");
}

}  // namespace

EveryBackend::EveryBackend() {
  settings.runtime.backend = GetParam().backend;
  settings.runtime.instruction_set = GetParam().instruction_set;
}

const sim::RawEncoder& nominal_encoder() {
  static const sim::RawEncoder encoder(nominal());
  return encoder;
}

RawEvent quiet_event(std::uint64_t seed) {
  return simulate({.seed = seed, .pileup = 5});
}

INSTANTIATE_TEST_SUITE_P(Conformance, EveryBackend, testing::ValuesIn(choices()), choice_name);

}  // namespace pixeltrack::test
