// Where a particle next meets matter. All matter is in thin surfaces, with a uniform field along z between them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "data/particle.h"
#include "engine/formats/module_layout.h"

namespace pixeltrack::sim {

inline constexpr int kNoModule = -1;

/// The place where a particle meets a surface.
struct Encounter {
  double path = 0;  ///< the distance flown to get there, in cm
  Vector position;
  Vector direction;
  double radiation_lengths = 0;  ///< along the particle's direction
  int module = kNoModule;        ///< `kNoModule` for the beam pipe and the services
};

/// A module's local axes: 0 for x, 1 for y and 2 for the normal.
class ModuleFrame {
 public:
  ModuleFrame(const Vector& centre, const std::array<Vector, 3>& axes) : axes_(axes) {
    for (int i = 0; i < 3; ++i) centre_[i] = along(i, centre);
  }

  const Vector& axis(int i) const { return axes_[i]; }
  double along(int i, const Vector& vector) const { return axes_[i].dot(vector); }
  double coordinate(int i, const Vector& point) const { return along(i, point) - centre_[i]; }

 private:
  std::array<Vector, 3> axes_;
  std::array<double, 3> centre_ = {};  ///< along each axis
};

struct Sensor {
  Vector centre;
  std::array<Vector, 3> axes;  ///< x, y and the normal
  Outline outline;
  double material = 0;  ///< in radiation lengths at normal incidence, with the module's share of support and cooling
};

/// All that a particle can meet, and where it ends. Lengths are in cm.
struct World {
  std::vector<Sensor> sensors;            ///< by module
  bool has_services = false;              ///< whether it has Phase-1's beam pipe, tubes and flanges
  double field = 0;                       ///< in GeV/cm, so that pT = field * radius
  double radius = 0;                      ///< a particle that gets further from the beam is lost
  double max_free_path = 0;               ///< and so is one that flies this far and meets nothing
  Eigen::AlignedBox3d start_region = {};  ///< where collisions can be, if that is not among the modules
};

class Navigator {
 public:
  /// Throws `Error` if the modules are far too large for their number.
  explicit Navigator(World world);

  /// Finds the next surface along the particle's helix. Returns nothing if the particle leaves the detector first, or
  /// curls in it for too long.
  std::optional<Encounter> next(const Particle& particle) const;

  const World& world() const { return world_; }
  const ModuleFrame& frame(int module) const { return frames_[module]; }

 private:
  struct Step;

  /// Returns how many cells it has looked at.
  std::int64_t enter_in_grid(int module, const Eigen::AlignedBox3d& box);
  Eigen::Array3i cell_of(const Vector& point) const;
  void meet_modules(const Step& step, std::optional<Encounter>& nearest) const;
  static void meet_services(const Step& step, std::optional<Encounter>& nearest);

  World world_;
  std::vector<ModuleFrame> frames_;
  std::vector<Eigen::Array2d> half_sizes_;  ///< of the rectangle around each module's outline

  // A grid over the detector. Each cell lists the modules that a step with its middle in the cell might meet.
  Eigen::AlignedBox3d bounds_;
  Vector cell_size_;
  std::vector<std::vector<int>> cells_;
};

}  // namespace pixeltrack::sim
