#include "tests/conformance/every_backend.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/registry.h"

namespace pixeltrack::test {
namespace {

std::vector<BackendChoice> choices() {
  std::vector<BackendChoice> all;
  for (const std::string& set : cpu::supported_instruction_sets()) all.push_back({"cpu", set});
  for (const std::string name : kBackendNames) {
    if (name != "cpu") all.push_back({name});
  }
  return all;
}

}  // namespace

void EveryBackend::SetUp() {
  const Availability found = find_devices(GetParam().backend);
  if (found.devices.empty()) GTEST_SKIP() << "this back end is unavailable here: " << found.reason;
  settings.runtime.devices = "0";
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

INSTANTIATE_TEST_SUITE_P(Conformance, EveryBackend, testing::ValuesIn(choices()), testing::PrintToStringParamName());

}  // namespace pixeltrack::test
