// The reference data sets that come with expected tables.
#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"

namespace pixeltrack::test {

struct ReferenceCase {
  std::filesystem::path data;
  std::filesystem::path expected;
  std::string settings;  ///< as TOML
  bool validates = false;
};

inline std::vector<ReferenceCase> reference_cases() {
  const auto make = [](const char* name, const char* expected, const char* settings, bool validates) {
    return ReferenceCase{reference_data() / name, reference_data() / name / expected, settings, validates};
  };
  return {make("cms", "expected", "", true),
          make("cms", "expected-quadruplets", "reconstruction.quadruplets = true", false),
          make("cms", "expected-real-conditions", "reconstruction.ideal_conditions = false", false),
          make("ttbar", "expected", "", true),
          make("faults", "expected", "", false),
          make("masked", "expected", "", false)};
}

/// Runs the comparison tool that comes with the data.
inline Outcome compare_tables(const ReferenceCase& reference, const std::filesystem::path& tables) {
  return run({"python3", reference_data() / "../tools/compare.py", reference.expected, tables});
}

}  // namespace pixeltrack::test
