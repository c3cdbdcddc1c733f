// From ADC counts to electrons.
#pragma once

#include "engine/model/reconstruction_settings.h"
#include "engine/phase1/readout.h"
#include "engine/physics/numbers.h"

namespace pixeltrack {

template <class Int>
PIXELTRACK_HD Mask<Int> is_dead_or_noisy(Int pedestal_code, const GainScale& scale) {
  return pedestal_code == scale.dead_code || pedestal_code == scale.noisy_code;
}

template <class Int>
PIXELTRACK_HD Int calibrated_charge(Int adc, Int gain_code, Int pedestal_code, Mask<Int> layer0, const GainScale& scale,
                                    const CalibrationSettings& settings) {
  using Real = RealOf<Int>;
  const Real gain = to_real(gain_code) * scale.gain_step + scale.min_gain;
  const Real pedestal = to_real(pedestal_code) * scale.pedestal_step + scale.min_pedestal;
  const Real factor = select(layer0, Real(settings.layer0.factor), Real(settings.others.factor));
  const Real offset = select(layer0, Real(settings.layer0.offset), Real(settings.others.offset));
  const Real charge = (to_real(adc) * gain - pedestal * gain) * factor + offset;
  return truncate(min(max(charge, Real(to_real(settings.min_charge))), Real(to_real(settings.max_charge))));
}

template <class Int>
PIXELTRACK_HD Int charge_threshold(Mask<Int> layer0, const ClusterSettings& settings) {
  return select(layer0, Int(settings.layer0_threshold), Int(settings.threshold));
}

/// Whether a cluster becomes a hit. A fully lit module has more charge than 32 bits hold.
PIXELTRACK_HD bool has_enough_charge(std::uint64_t charge, int module, const ClusterSettings& settings) {
  return charge > static_cast<std::uint64_t>(charge_threshold<int>(module < kLayer0Modules, settings));
}

}  // namespace pixeltrack
