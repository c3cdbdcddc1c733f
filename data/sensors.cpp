#include "data/sensors.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/ionisation.h"
#include "engine/phase1/addresses.h"
#include "engine/phase1/calibration.h"
#include "engine/phase1/hit_position.h"

namespace pixeltrack::sim {
namespace {

constexpr double kElectronsPerGeV = 1 / 3.61e-9;
/// The path is cut into pieces that fluctuate independently.
constexpr double kPieceLength = 0.006;
constexpr double kMinPieces = 8;
constexpr double kMaxPieces = 150;
/// The standard deviation, in cm, of a cloud of charge that has drifted through the whole sensor.
constexpr double kDiffusion = 0.0006;

constexpr double kNoise = 300;
/// The innermost layer's chips run at a higher threshold, to cope with their rate.
constexpr double kLayer0Threshold = 3000;
constexpr double kThreshold = 2000;

std::uint32_t pixel_key(int module, int row, int column) {
  return (module * kModuleColumns + column) * kModuleRows + row;
}

Digi pixel_of(std::uint32_t key) {
  const auto index = static_cast<int>(key);
  return {index / kModuleRows / kModuleColumns, index % kModuleRows, index / kModuleRows % kModuleColumns};
}

template <class Grid>
std::vector<int> pixel_at_each_pitch() {
  std::vector<int> table;
  for (int pixel = 0; pixel < Grid::kCount; ++pixel) table.resize(Grid::edges(pixel).upper, pixel);
  return table;
}

struct Share {
  int pixel = 0;
  double fraction = 0;
};

/// Shares a Gaussian cloud of charge between the two pixels at the nearest multiple of the pitch; the cloud is too
/// narrow to reach a third. `centre` and `sigma` are in pitches, and `centre` counts from the middle of the module.
/// Charge beyond the module's border is lost.
std::array<Share, 2> split_cloud(const std::vector<int>& pixel_at_pitch, double centre, double sigma) {
  const auto pitches = static_cast<double>(pixel_at_pitch.size());
  const double position = centre + pitches / 2;
  const double boundary = std::floor(position + 0.5);
  const double pull = (boundary - position) / sigma;
  const double below = std::abs(pull) < 3 ? std::erfc(-pull / std::numbers::sqrt2) / 2 : pull > 0 ? 1 : 0;
  const auto share = [&](double pitch, double fraction) {
    return pitch >= 0 && pitch < pitches ? Share{pixel_at_pitch[static_cast<int>(pitch)], fraction} : Share{};
  };
  return {share(boundary - 1, below), share(boundary, 1 - below)};
}

/// The ADC count that the calibration turns back into `charge`, as nearly as 8 bits allow.
int digitise(double charge, GainCodes codes, const GainScale& scale, const ChargeScale& charge_scale) {
  const double gain = codes.gain * scale.gain_step + scale.min_gain;
  const double pedestal = codes.pedestal * scale.pedestal_step + scale.min_pedestal;
  const double adc = std::round((charge - charge_scale.offset) / (charge_scale.factor * gain) + pedestal);
  return adc > 0 ? static_cast<int>(std::min<double>(adc, UINT8_MAX)) : 0;
}

}  // namespace

void lose_inner_column(std::vector<Deposit>& deposits, std::size_t first, Random& random) {
  constexpr int kFewestColumns = 5;
  const auto begin = deposits.begin() + static_cast<std::ptrdiff_t>(first);
  if (begin == deposits.end()) return;
  const auto column_of = [](const Deposit& deposit) { return pixel_of(deposit.pixel).column; };
  const auto [lowest, highest] = std::ranges::minmax_element(begin, deposits.end(), {}, column_of);
  const int span = column_of(*highest) - column_of(*lowest) + 1;
  if (span < kFewestColumns) return;
  const int lost = column_of(*lowest) + 1 + static_cast<int>(random.uniform(0, span - 2));
  deposits.erase(
      std::remove_if(begin, deposits.end(), [&](const Deposit& deposit) { return column_of(deposit) == lost; }),
      deposits.end());
}

Sensors::Sensors(const Conditions& conditions, const CalibrationSettings& calibration)
    : conditions_(conditions),
      calibration_(calibration),
      pixel_at_pitch_{pixel_at_each_pitch<Rows>(), pixel_at_each_pitch<Columns>()} {}

double Sensors::thickness(int module) const {
  return module < kBarrelModules ? conditions_.readout->sensors.barrel_thickness
                                 : conditions_.readout->sensors.disk_thickness;
}

void Sensors::collect(const SensorPath& path, int path_number, Random& random, std::vector<Deposit>& deposits) const {
  const ModuleGeometry& module = conditions_.readout->modules[path.module];
  const double depth = thickness(path.module);
  const double length = depth * std::sqrt(1 + path.slope[0] * path.slope[0] + path.slope[1] * path.slope[1]);
  const int pieces = static_cast<int>(std::clamp(length / kPieceLength, kMinPieces, kMaxPieces));
  const Ionisation ionisation(length / pieces, path.beta_gamma);
  const auto first = static_cast<std::ptrdiff_t>(deposits.size());
  const auto add = [&](std::uint32_t pixel, double charge) {
    const auto known = std::find_if(deposits.rbegin(), deposits.rend() - first,
                                    [&](const Deposit& deposit) { return deposit.pixel == pixel; });
    (known == deposits.rend() - first ? deposits.emplace_back(Deposit{pixel, path_number}) : *known).charge +=
        static_cast<float>(charge);
  };

  double energy_left = path.kinetic_energy;
  for (int piece = 0; piece < pieces && energy_left > 0; ++piece) {
    const double energy = std::min(ionisation.draw(random), energy_left);
    energy_left -= energy;
    // In units of the thickness, from -1/2 at the pixels to 1/2 at the back.
    const double z = (piece + random.uniform()) / pieces - 0.5;
    const double sigma = kDiffusion * std::sqrt(z + 0.5);
    const auto split = [&](int axis, const ModuleAxis& lorentz, double pitch) {
      // This is the Lorentz drift that the reconstruction undoes. Charge from the middle of the sensor moves by -shift,
      // and charge from the back moves by -charge_width more than charge from the front.
      const double drift = -lorentz.shift - lorentz.charge_width * z;
      const double centre = path.middle[axis] + path.slope[axis] * depth * z + drift;
      return split_cloud(pixel_at_pitch_[axis], centre / pitch, sigma / pitch);
    };
    const std::array<Share, 2> columns = split(1, module.y, conditions_.readout->sensors.pitch_y);
    for (const Share& row : split(0, module.x, conditions_.readout->sensors.pitch_x)) {
      for (const Share& column : columns) {
        const double charge = energy * kElectronsPerGeV * row.fraction * column.fraction;
        if (charge > 0) add(pixel_key(path.module, row.pixel, column.pixel), charge);
      }
    }
  }
}

SensorSignals Sensors::read_out(std::vector<Deposit> deposits, int paths, const RawEncoder& cabling,
                                Random& random) const {
  std::stable_sort(deposits.begin(), deposits.end(),
                   [](const Deposit& a, const Deposit& b) { return a.pixel < b.pixel; });
  const GainScale& scale = conditions_.readout->gain_scale;
  SensorSignals signals{.digis = {}, .seen = std::vector<bool>(paths)};
  for (auto end = deposits.begin(); end != deposits.end();) {
    const auto begin = end;
    double charge = random.gaussian(kNoise);
    for (; end != deposits.end() && end->pixel == begin->pixel; ++end) charge += end->charge;

    Digi digi = pixel_of(begin->pixel);
    const bool layer0 = digi.module < kLayer0Modules;
    if (charge < (layer0 ? kLayer0Threshold : kThreshold) || cabling.chip_state(digi) != ChipState::kActive) continue;
    const GainCodes codes = conditions_.readout->gains[gain_index(digi.module, digi.column, digi.row / kChipRows)];
    if (is_dead_or_noisy<int>(codes.pedestal, scale)) continue;

    digi.adc = digitise(charge, codes, scale, layer0 ? calibration_.layer0 : calibration_.others);
    signals.digis.push_back(digi);
    for (auto deposit = begin; deposit != end; ++deposit) signals.seen[deposit->path] = true;
  }
  std::ranges::stable_sort(signals.digis, {},
                           [&](const Digi& digi) { return conditions_.readout->modules[digi.module].detector_id; });
  return signals;
}

}  // namespace pixeltrack::sim
