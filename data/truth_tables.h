// The three CSV tables of the truth (docs/simulation.md).
#pragma once

#include <cstdint>
#include <filesystem>

#include "data/truth.h"
#include "engine/system/binary_file.h"

namespace pixeltrack::sim {

inline constexpr int kCollisionKinds = static_cast<int>(CollisionKind::kGun) + 1;
inline constexpr int kProcesses = static_cast<int>(Process::kNuclear) + 1;

/// The names in the tables.
const char* name(CollisionKind kind);
const char* name(Process process);

/// Every method throws `Error` on failure.
class TruthTables {
 public:
  /// If it `names_hits`, the crossings have the column `hit`.
  explicit TruthTables(const std::filesystem::path& folder, bool names_hits = false);

  void add(std::uint64_t event, const Truth& truth);
  void close();

 private:
  bool names_hits_;
  OutputFile collisions_;
  OutputFile particles_;
  OutputFile crossings_;
};

}  // namespace pixeltrack::sim
