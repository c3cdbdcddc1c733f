// The fixture of the conformance suite, whose tests run on every back end and instruction set.
#pragma once

#include <ostream>
#include <string>

#include "data/raw_encoder.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {

struct BackendChoice {
  std::string backend;
  std::string instruction_set = "auto";
};

inline std::ostream& operator<<(std::ostream& stream, const BackendChoice& choice) {
  return stream << choice.backend << (choice.backend == "cpu" ? "_" + choice.instruction_set : "");
}

class EveryBackend : public testing::TestWithParam<BackendChoice> {
 protected:
  void SetUp() override;

  Engine engine(const Conditions& conditions = nominal()) const { return Engine(conditions, settings); }

  Settings settings;  ///< for the back end under test
};

const sim::RawEncoder& nominal_encoder();

/// A few collisions: a few thousand hits.
RawEvent quiet_event(std::uint64_t seed);

}  // namespace pixeltrack::test
