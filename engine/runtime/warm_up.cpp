#include "engine/runtime/warm_up.h"

#include <array>
#include <cmath>

#include "engine/phase1/addresses.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

// Each hit has a link and a module to itself. It is one pixel near the middle of that module, which lies on the track.
constexpr int kToyTracks = 4;
constexpr int kToyHits = kToyTracks * kBarrelLayers;

ModuleGeometry module_on_track(int track, int layer) {
  constexpr std::array<float, kBarrelLayers> kRadii = {3, 7, 11, 16};
  constexpr float kTurnPerCm = 0.002F;  // about 3 GeV
  constexpr std::array<float, 3> kSigma = {0.003F, 0.003F, 0.003F};
  const float r = kRadii[layer];
  const float z = 0.1F * static_cast<float>(track) * r;
  const float phi = static_cast<float>(track) + kTurnPerCm * r;
  return {.x = {.sigma = kSigma, .direction = {-std::sin(phi), std::cos(phi), 0}},
          .y = {.origin = -z, .sigma = kSigma, .direction = {0, 0, 1}},
          .origin_z = -r,
          .centre = {r * std::cos(phi), r * std::sin(phi), z},
          .normal = {std::cos(phi), std::sin(phi), 0}};
}

Conditions toy_detector() {
  Readout toy = {.feds = {kFirstFed},
                 .cabling = std::vector<CablingSlot>(kCablingSlots),
                 .gain_scale = {.min_gain = 1, .dead_code = 255, .noisy_code = 254},
                 .gains = std::vector<GainCodes>(kModules * kGainsPerModule),
                 .sensors = {0.0285F, 0.029F, 0.01F, 0.015F},
                 .modules = std::vector<ModuleGeometry>(kModules)};
  for (int hit = 0; hit < kToyHits; ++hit) {
    const int track = hit / kBarrelLayers;
    const int layer = hit % kBarrelLayers;
    const auto module = static_cast<std::uint16_t>(kFirstModule[layer] + track);
    const std::uint8_t middle_chip = layer == 0 ? 4 : 12;
    toy.cabling[cabling_slot(kFirstFed, hit + 1, 1)] = {1, module, middle_chip, ChipState::kActive};
    toy.modules[module] = module_on_track(track, layer);
  }
  return make_phase1_conditions(std::move(toy), {});
}

/// The payload between a header and a trailer, each of two words.
std::array<std::uint32_t, kToyHits + 4> toy_fragment() {
  // Row 78 and column 1 of the first chip of a link, in layer 0's code and in that of the others.
  constexpr std::uint32_t kChipAndCharge = 1 << 21 | 200;
  constexpr std::uint32_t kLayer0Pixel = 1 << 15 | 78 << 8;
  constexpr std::uint32_t kOtherPixel = 5 << 8;
  std::array<std::uint32_t, kToyHits + 4> words = {kFirstFed << 8, 0x5U << 28};
  for (std::uint32_t hit = 0; hit < kToyHits; ++hit) {
    words[2 + hit] = (hit + 1) << 26 | kChipAndCharge | (hit % kBarrelLayers == 0 ? kLayer0Pixel : kOtherPixel);
  }
  words.back() = 0xAU << 28 | words.size() / 2;
  return words;
}

}  // namespace

WarmUp::WarmUp(const Backend& backend)
    : toy_(backend.prepare(toy_detector(), std::array<ReconstructionSettings, 1>()).front()) {}

Result WarmUp::run(Worker& worker) const {
  const auto words = toy_fragment();
  const Fragment fragment = {kFirstFed, std::as_bytes(std::span(words))};
  const Event event = {.fragments = {&fragment, 1},
                       .products = {.hits = true, .pixels = true, .rejected_tracks = true, .long_tracks = true}};
  Result result;
  worker.reconstruct(std::array{Work{&event, &result, toy_.get()}});
  if (result.status == Status::kFailed) throw Error(result.message);
  return result;
}

}  // namespace pixeltrack
