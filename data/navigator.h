// Where a particle next meets matter. All matter is in thin surfaces, with a uniform field along z between them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "data/particle.h"
#include "engine/conditions/conditions.h"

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
  explicit ModuleFrame(const ModuleGeometry& module)
      : axes_{to_vector(module.x.direction), to_vector(module.y.direction), to_vector(module.normal)} {
    for (int i = 0; i < 3; ++i) centre_[i] = along(i, to_vector(module.centre));
  }

  const Vector& axis(int i) const { return axes_[i]; }
  double along(int i, const Vector& vector) const { return axes_[i].dot(vector); }
  double coordinate(int i, const Vector& point) const { return along(i, point) - centre_[i]; }

 private:
  std::array<Vector, 3> axes_;
  std::array<double, 3> centre_ = {};  ///< along each axis
};

class Navigator {
 public:
  /// `field` is in GeV/cm, so that pT = field * radius. Without `services`, the modules are the only matter: there are
  /// no beam pipe, tubes and flanges.
  Navigator(const Conditions& conditions, double field, bool services);

  /// Finds the next surface along the particle's helix. Returns nothing if the particle leaves the detector first, or
  /// curls in it for too long.
  std::optional<Encounter> next(const Particle& particle) const;

  const ModuleFrame& frame(int module) const { return frames_[module]; }

 private:
  struct Step;

  void enter_in_grid(int module, const Eigen::AlignedBox3d& box);
  Eigen::Array3i cell_of(const Vector& point) const;
  void meet_modules(const Step& step, std::optional<Encounter>& nearest) const;
  static void meet_services(const Step& step, std::optional<Encounter>& nearest);

  double field_;
  bool services_;
  Eigen::Array2d half_size_;  ///< of a module's sensitive area
  std::vector<ModuleFrame> frames_;

  // A grid over the detector. Each cell lists the modules that a step with its middle in the cell might meet.
  Eigen::AlignedBox3d bounds_;
  Vector cell_size_;
  std::vector<std::vector<int>> cells_;
};

}  // namespace pixeltrack::sim
