// The three CSV tables of the truth (docs/simulation.md).
#pragma once

#include <cstdint>
#include <filesystem>

#include "data/truth.h"
#include "engine/system/binary_file.h"

namespace pixeltrack::sim {

/// Every method throws `Error` on failure.
class TruthTables {
 public:
  explicit TruthTables(const std::filesystem::path& folder);

  void add(std::uint64_t event, const Truth& truth);
  void close();

 private:
  OutputFile collisions_;
  OutputFile particles_;
  OutputFile crossings_;
};

}  // namespace pixeltrack::sim
