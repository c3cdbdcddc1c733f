#include "data/truth_tables.h"

#include <fmt/core.h>

#include <array>
#include <iterator>

namespace pixeltrack::sim {

const char* name(CollisionKind kind) {
  return std::array{"hard", "pileup", "gun"}.at(static_cast<int>(kind));
}

const char* name(Process process) {
  return std::array{"primary", "decay", "conversion", "nuclear"}.at(static_cast<int>(process));
}

TruthTables::TruthTables(const std::filesystem::path& folder, bool names_hits)
    : names_hits_(names_hits),
      collisions_(folder / "true_collisions.csv"),
      particles_(folder / "true_particles.csv"),
      crossings_(folder / "true_crossings.csv") {
  collisions_.write_text("event,collision,kind,x,y,z\n");
  particles_.write_text("event,particle,collision,process,pdg,charge,pt,eta,phi,tip,zip,layers\n");
  crossings_.write_text("event,particle,module,x_local,y_local,length_x,length_y");
  crossings_.write_text(names_hits ? ",hit\n" : "\n");
}

// Each number is written with enough digits to be far finer than the resolution of the reconstruction.
void TruthTables::add(std::uint64_t event, const Truth& truth) {
  for (int i = 0; i < std::ssize(truth.collisions); ++i) {
    const TrueCollision& row = truth.collisions[i];
    collisions_.write_text(
        fmt::format("{},{},{},{:.5f},{:.5f},{:.5f}\n", event, i, name(row.kind), row.x, row.y, row.z));
  }
  for (int i = 0; i < std::ssize(truth.particles); ++i) {
    const TrueParticle& row = truth.particles[i];
    particles_.write_text(fmt::format("{},{},{},{},{},{},{:.5g},{:.5f},{:.5f},{:.5f},{:.5f},{}\n", event, i,
                                      row.collision, name(row.process), row.pdg, row.charge, row.pt, row.eta, row.phi,
                                      row.tip, row.zip, row.layers));
  }
  for (const TrueCrossing& row : truth.crossings) {
    crossings_.write_text(fmt::format("{},{},{},{:.4f},{:.4f},{:.3f},{:.3f}", event, row.particle, row.module,
                                      row.x_local, row.y_local, row.length_x, row.length_y));
    crossings_.write_text(names_hits_ ? fmt::format(",{}\n", row.hit) : "\n");
  }
}

void TruthTables::close() {
  collisions_.close();
  particles_.close();
  crossings_.close();
}

}  // namespace pixeltrack::sim
