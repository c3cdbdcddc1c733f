#include "data/navigator.h"

#include <algorithm>
#include <utility>

#include "pixeltrack/error.h"

namespace pixeltrack::sim {
namespace {

struct Tube {
  double radius;
  double material;  ///< in radiation lengths at normal incidence
};
/// The beam pipe, the supply tube around the pixels, and the first layer of the strip tracker.
constexpr std::array<Tube, 3> kTubes = {{{2.2, 0.0023}, {18.5, 0.05}, {25.5, 0.03}}};

/// The flanges at both ends of the barrel, which carry its cables and pipes.
constexpr double kFlangeZ = 28;
constexpr double kFlangeMaterial = 0.08;

/// The helix is followed in steps. They are so short and straight that only a grazing path can pass a surface twice in
/// one step.
constexpr double kMaxStep = 2;
constexpr double kMaxStepAngle = 0.4;
constexpr double kMaxSagitta = kMaxStep * kMaxStepAngle / 8;
constexpr double kStepReach = kMaxStep / 2 + kMaxSagitta;  ///< no point of a step is further from its chord's middle
constexpr double kPrecision = 1e-6;
/// The search starts this far ahead, so that it does not find the surface that the particle is on.
constexpr double kClearance = 1e-3;
/// A grazing path's material is computed with at least this cosine of incidence, since real surfaces have an edge.
constexpr double kMinIncidence = 0.03;

constexpr int kCellsAcross = 32;
constexpr int kCellsAlong = 48;
/// Bounds the time and memory that it takes to fill the grid. Phase-1 needs about a hundredth of this.
constexpr std::int64_t kMostCellsSeen = 100'000'000;

int cell_index(int x, int y, int z) {
  return (z * kCellsAcross + y) * kCellsAcross + x;
}

struct Helix {
  Vector position;
  Vector direction;
  double turn;  ///< radians per cm of path, counter-clockwise

  Helix advanced(double path) const {
    const double half_angle = turn * path / 2;
    const double sine = std::sin(half_angle);
    const double cosine = std::cos(half_angle);
    const double chord = half_angle == 0 ? path : path * sine / half_angle;
    const double middle_x = cosine * direction.x() - sine * direction.y();
    const double middle_y = sine * direction.x() + cosine * direction.y();
    return {{position.x() + chord * middle_x, position.y() + chord * middle_y, position.z() + path * direction.z()},
            {cosine * middle_x - sine * middle_y, sine * middle_x + cosine * middle_y, direction.z()},
            turn};
  }
};

double radius_of(const Vector& point) {
  return std::sqrt(point.x() * point.x() + point.y() * point.y());
}

void keep_nearer(Encounter encounter, double material, double incidence, std::optional<Encounter>& nearest) {
  encounter.radiation_lengths = material / std::max(std::abs(incidence), kMinIncidence);
  if (!nearest || encounter.path < nearest->path) nearest = encounter;
}

}  // namespace

struct Navigator::Step {
  Helix start;
  Vector end;
  double length;

  /// Finds where the step crosses a surface, by the method of false position. `height` gives the signed distance of a
  /// point from that surface.
  template <class Height>
  std::optional<Encounter> cross(const Height& height) const {
    double low = 0, at_low = height(start.position);
    double high = length, at_high = height(end);
    if ((at_low < 0) == (at_high < 0)) return std::nullopt;
    for (int round = 0; round < 50; ++round) {
      const double path = low + (high - low) * at_low / (at_low - at_high);
      const Helix there = start.advanced(path);
      const double at_path = height(there.position);
      if (std::abs(at_path) < kPrecision) return Encounter{path, there.position, there.direction};
      if ((at_path < 0) == (at_low < 0)) {
        low = path;
        at_low = at_path;
      } else {
        high = path;
        at_high = at_path;
      }
    }
    return std::nullopt;
  }
};

Navigator::Navigator(World world)
    : world_(std::move(world)), bounds_(world_.start_region), cells_(cell_index(0, 0, kCellsAlong)) {
  std::vector<Eigen::AlignedBox3d> boxes;
  for (const Sensor& sensor : world_.sensors) {
    const ModuleFrame& frame = frames_.emplace_back(sensor.centre, sensor.axes);
    const Outline& outline = sensor.outline;
    const Eigen::Array2d& half_size =
        half_sizes_.emplace_back(outline.half_x + std::abs(outline.taper) * outline.half_y, outline.half_y);
    const Vector reach = half_size.x() * frame.axis(0).cwiseAbs() + half_size.y() * frame.axis(1).cwiseAbs() +
                         Vector::Constant(kStepReach);
    bounds_.extend(boxes.emplace_back(sensor.centre - reach, sensor.centre + reach));
  }
  cell_size_ = bounds_.sizes().cwiseQuotient(Vector(kCellsAcross, kCellsAcross, kCellsAlong));
  std::int64_t cells_seen = 0;
  for (int module = 0; module < std::ssize(boxes); ++module) {
    cells_seen += enter_in_grid(module, boxes[module]);
    if (cells_seen > kMostCellsSeen) throw Error("the detector has too many large modules to be simulated.");
  }
}

std::int64_t Navigator::enter_in_grid(int module, const Eigen::AlignedBox3d& box) {
  const ModuleFrame& frame = frames_[module];
  Vector reach(half_sizes_[module].x(), half_sizes_[module].y(), 0);
  for (int axis = 0; axis < 3; ++axis) reach[axis] += kStepReach + frame.axis(axis).cwiseAbs().dot(cell_size_) / 2;
  const Eigen::Array3i first = cell_of(box.min());
  const Eigen::Array3i last = cell_of(box.max());
  for (int z = first.z(); z <= last.z(); ++z) {
    for (int y = first.y(); y <= last.y(); ++y) {
      for (int x = first.x(); x <= last.x(); ++x) {
        const Vector centre = bounds_.min() + cell_size_.cwiseProduct(Vector(x + 0.5, y + 0.5, z + 0.5));
        const auto near = [&](int axis) { return std::abs(frame.coordinate(axis, centre)) <= reach[axis]; };
        if (near(2) && near(0) && near(1)) cells_[cell_index(x, y, z)].push_back(module);
      }
    }
  }
  return (last - first + 1).prod();
}

std::optional<Encounter> Navigator::next(const Particle& particle) const {
  const double turn = -particle.species.charge * world_.field / particle.momentum;
  const double length = kMaxStep / std::max(1., std::abs(turn) * kMaxStep / kMaxStepAngle);
  Helix helix = Helix{particle.position, particle.direction, turn}.advanced(kClearance);
  for (int steps = 0; steps * length < world_.max_free_path; ++steps) {
    const double z = helix.position.z();
    if (radius_of(helix.position) > world_.radius || z < bounds_.min().z() || z > bounds_.max().z()) break;
    const Helix ahead = helix.advanced(length);
    const Step step{helix, ahead.position, length};
    std::optional<Encounter> nearest;
    meet_modules(step, nearest);
    if (world_.has_services) meet_services(step, nearest);
    if (nearest) {
      nearest->path += kClearance + steps * length;
      return nearest;
    }
    helix = ahead;
  }
  return std::nullopt;
}

Eigen::Array3i Navigator::cell_of(const Vector& point) const {
  const auto along = [&](int axis, int cells) {
    return std::min(static_cast<int>((point[axis] - bounds_.min()[axis]) / cell_size_[axis]), cells - 1);
  };
  return {along(0, kCellsAcross), along(1, kCellsAcross), along(2, kCellsAlong)};
}

void Navigator::meet_modules(const Step& step, std::optional<Encounter>& nearest) const {
  const Vector middle = (step.start.position + step.end) / 2;
  if (!bounds_.contains(middle)) return;
  const Vector half_chord = step.end - middle;
  const Eigen::Array3i cell = cell_of(middle);
  for (const int module : cells_[cell_index(cell.x(), cell.y(), cell.z())]) {
    const ModuleFrame& frame = frames_[module];
    const Eigen::Array2d& half_size = half_sizes_[module];
    // Skip the module if the step lies wholly to one side of it along any axis. Most candidates are skipped, and this
    // test has no branch in it to mispredict.
    const auto gap = [&](int axis) {
      return std::abs(frame.coordinate(axis, middle)) - std::abs(frame.along(axis, half_chord));
    };
    if (std::max({gap(0) - half_size.x() - kMaxSagitta, gap(1) - half_size.y() - kMaxSagitta, gap(2) - kPrecision}) > 0)
      continue;
    std::optional<Encounter> encounter = step.cross([&](const Vector& point) { return frame.coordinate(2, point); });
    if (!encounter) continue;
    const Sensor& sensor = world_.sensors[module];
    const double x = frame.coordinate(0, encounter->position);
    const double y = frame.coordinate(1, encounter->position);
    if (std::abs(x) > sensor.outline.half_x + sensor.outline.taper * y || std::abs(y) > sensor.outline.half_y) continue;
    encounter->module = module;
    keep_nearer(*encounter, sensor.material, frame.along(2, encounter->direction), nearest);
  }
}

void Navigator::meet_services(const Step& step, std::optional<Encounter>& nearest) {
  const double start_radius = radius_of(step.start.position);
  const double end_radius = radius_of(step.end);
  for (const Tube& tube : kTubes) {
    if ((start_radius < tube.radius) == (end_radius < tube.radius)) continue;
    if (const auto encounter = step.cross([&](const Vector& point) { return radius_of(point) - tube.radius; })) {
      const double incidence = encounter->position.head<2>().dot(encounter->direction.head<2>()) / tube.radius;
      keep_nearer(*encounter, tube.material, incidence, nearest);
    }
  }
  if (const auto encounter = step.cross([](const Vector& point) { return std::abs(point.z()) - kFlangeZ; })) {
    const double radius = radius_of(encounter->position);
    if (radius > kTubes[0].radius && radius < kTubes[1].radius) {
      keep_nearer(*encounter, kFlangeMaterial, encounter->direction.z(), nearest);
    }
  }
}

}  // namespace pixeltrack::sim
