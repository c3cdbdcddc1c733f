// Random numbers, the nominal detector, the writer of conditions and the encoder.

#include <algorithm>
#include <cstring>
#include <set>

#include "data/ionisation.h"
#include "data/random.h"
#include "data/raw_encoder.h"
#include "engine/formats/conditions_files.h"
#include "engine/phase1/addresses.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

using namespace sim;
using testing::ElementsAre;

// The three vectors for philox4x32-10 in Random123's kat_vectors.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_THAT(philox({0, 0, 0, 0}, {0, 0}), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}), ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Random, KeysPhiloxBySeedAndCountsByBlockStreamAndEvent) {
  Random random(0x2'00000001, 0x4'00000003, 5);
  for (std::uint32_t block = 0; block < 3; ++block) {
    for (const std::uint32_t word : philox({block, 5, 3, 4}, {1, 2})) EXPECT_EQ(random.word(), word);
  }
}

constexpr int kDraws = 40'000;

/// Both within about five standard errors.
template <class Draw>
void expect_moments(const char* name, double mean, double variance, const Draw& draw) {
  double sum = 0, squares = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double offset = draw() - mean;
    sum += offset;
    squares += offset * offset;
  }
  EXPECT_NEAR(sum / kDraws, 0, 5 * std::sqrt(variance / kDraws)) << name;
  EXPECT_NEAR(squares / kDraws, variance, 0.07 * variance) << name;
}

TEST(Random, DistributionsHaveTheirMeansAndVariances) {
  Random random(1);
  expect_moments("uniform", 4, 3, [&] { return random.uniform(1, 7); });
  expect_moments("below", 2, 2, [&] { return random.below(5); });
  expect_moments("exponential", 3, 9, [&] { return random.exponential(3); });
  expect_moments("gaussian", 0, 4, [&] { return random.gaussian(2); });
  expect_moments("gamma", 5, 5, [&] { return random.gamma(5); });
  expect_moments("poisson", 3.5, 3.5, [&] { return random.poisson(3.5); });
}

// Landau's law has no moments. It is defined by its Laplace transform, the mean of exp(-s lambda), which is s^s.
TEST(Random, LandauHasItsLaplaceTransform) {
  Random random(2);
  for (const double s : {0.1, 0.25}) {
    const double mean = std::pow(s, s);
    expect_moments("landau", mean, std::pow(2 * s, 2 * s) - mean * mean,
                   [&] { return std::exp(-s * random.landau()); });
  }
}

TEST(Ionisation, FastParticlesLeaveAbout80ElectronsPerMicron) {
  const auto electrons_per_micron = [](double beta_gamma) {
    return Ionisation(0.03, beta_gamma).most_probable() / 3.61e-9 / 300;
  };
  EXPECT_NEAR(electrons_per_micron(1000), 80, 3);
  EXPECT_LT(electrons_per_micron(4), electrons_per_micron(1000));
  EXPECT_GT(electrons_per_micron(0.5), 3 * electrons_per_micron(4));
}

TEST(NominalDetector, CablesEveryChipOnceOverThe108Feds) {
  const Conditions& conditions = nominal();
  ASSERT_EQ(std::set(conditions.readout->feds.begin(), conditions.readout->feds.end()).size(), 108);
  EXPECT_EQ(conditions.readout->feds.front(), 1200);
  EXPECT_EQ(conditions.readout->feds.back(), 1338);
  std::vector<int> slots_of_chip(kModules * kChipsPerModule);
  for (const std::uint32_t fed : conditions.readout->feds) {
    for (int index = cabling_slot(fed, 1, 1); index <= cabling_slot(fed, kLinksPerFed, kRocsPerLink); ++index) {
      const CablingSlot& slot = conditions.readout->cabling[index];
      if (slot.state == ChipState::kActive) ++slots_of_chip[slot.module * kChipsPerModule + slot.chip];
    }
  }
  EXPECT_EQ(std::ranges::count(slots_of_chip, 1), slots_of_chip.size());
}

TEST(NominalDetector, DriftsChargeAsTheRealOneDoes) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  // The drift as a global vector along the azimuth, for a normal that points outward.
  const auto drift = [](const ModuleGeometry& module) {
    const float along_phi = module.centre[0] * module.x.direction[1] - module.centre[1] * module.x.direction[0];
    const float outward = module.centre[0] * module.normal[0] + module.centre[1] * module.normal[1];
    return along_phi * outward > 0 ? module.x.charge_width : -module.x.charge_width;
  };
  const Conditions real = read_conditions(reference_data() / "cms");
  for (int module = 0; module < kBarrelModules; ++module) {
    ASSERT_NEAR(drift(nominal().readout->modules[module]) / drift(real.readout->modules[module]), 1, 0.3)
        << "module " << module;
  }
}

void expect_written_and_read_back(const Conditions& conditions) {
  const TemporaryFolder folder;
  write_conditions(folder.path(), conditions);
  const Conditions read = read_conditions(folder.path());
  EXPECT_EQ(read.readout->feds, conditions.readout->feds);
  EXPECT_TRUE(read.readout->cabling == conditions.readout->cabling);
  EXPECT_EQ(read.readout->gain_scale, conditions.readout->gain_scale);
  EXPECT_TRUE(read.readout->gains == conditions.readout->gains);
  EXPECT_EQ(read.readout->sensors, conditions.readout->sensors);
  EXPECT_TRUE(read.readout->modules == conditions.readout->modules);
  EXPECT_EQ(read.beam_spot, conditions.beam_spot);
}

TEST(WriteConditions, ReadingGivesBackTheNominalOnesWithMasks) {
  Conditions conditions = nominal();
  conditions.readout->cabling[cabling_slot(1338, 48, 8)].state = ChipState::kMasked;
  conditions.readout->gains.back().pedestal = conditions.readout->gain_scale.dead_code;
  expect_written_and_read_back(conditions);
}

TEST(WriteConditions, ReadingGivesBackTheReferenceOnes) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  expect_written_and_read_back(read_conditions(reference_data() / "masked"));
}

TEST(WriteConditions, NamesAFileThatCannotBeWritten) {
  const TemporaryFolder folder;
  std::filesystem::create_directory(folder / "gain.bin");
  EXPECT_THAT([&] { write_conditions(folder.path(), nominal()); }, fails_with("gain.bin: cannot write it"));
}

TEST(RawEncoder, FramesAndPadsAFragment) {
  const std::vector<std::byte> bytes = make_fragment(0x4B1, std::array<std::uint32_t, 3>{1, 2, 3}, 0xABCDEF);
  std::array<std::uint64_t, 4> words = {};
  ASSERT_EQ(bytes.size(), sizeof(words));
  std::memcpy(words.data(), bytes.data(), bytes.size());
  EXPECT_THAT(words, ElementsAre(0x50ABCDEF'0004B100, 0x2'00000001, 0x3, 0xA0000004'00000000));
}

void expect_decoding_undoes_encoding(const Conditions& conditions) {
  const RawEncoder encoder(conditions);
  const Engine engine(conditions);
  for (std::uint64_t seed = 1; seed <= 3; ++seed) {
    Random random(seed);
    std::set<std::array<int, 3>> taken;
    std::vector<Digi> digis;
    while (digis.size() < 5000) {
      const Digi digi{random.below(kModules), random.below(kModuleRows), random.below(kModuleColumns),
                      random.below(256)};
      if (encoder.chip_state(digi) != ChipState::kActive) continue;
      if (taken.insert({digi.module, digi.column, digi.row}).second) digis.push_back(digi);
    }
    const Result result = engine(encoder.make_event(digis));

    std::vector<Digi> decoded;
    decoded.reserve(result.pixels.size());
    for (const Pixel& pixel : result.pixels) decoded.push_back({pixel.module, pixel.row, pixel.column, pixel.adc});
    std::ranges::sort(digis, {}, [](const Digi& digi) { return std::array{digi.module, digi.column, digi.row}; });
    EXPECT_TRUE(decoded == digis) << "seed " << seed;
    EXPECT_EQ(result.counts.errors, 0);
  }
}

TEST(RawEncoder, DecodingUndoesEncoding) {
  expect_decoding_undoes_encoding(nominal());
}

TEST(RawEncoder, DecodingUndoesEncodingWithTheRealCabling) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  expect_decoding_undoes_encoding(read_conditions(reference_data() / "cms"));
}

TEST(RawEncoder, SaysWhyItCannotEncode) {
  Conditions conditions = nominal();
  std::erase(conditions.readout->feds, RawEncoder(conditions).encode({7, 0, 0, 0}).fed);
  const RawEncoder encoder(conditions);
  const auto encoding = [&](Digi digi) { return [&encoder, digi] { return encoder.encode(digi).word; }; };
  EXPECT_THAT(encoding({kModules, 0, 0, 0}), fails_with("no such pixel"));
  EXPECT_THAT(encoding({0, kModuleRows, 0, 0}), fails_with("no such pixel"));
  EXPECT_THAT(encoding({0, 0, -1, 0}), fails_with("no such pixel"));
  EXPECT_THAT(encoding({0, 0, 0, 256}), fails_with("ADC must be"));
  EXPECT_THAT(encoding({7, 0, 0, 0}), fails_with("not cabled"));
}

}  // namespace
}  // namespace pixeltrack::test
