// Unpacking and calibration, and every kind of faulty raw data.
#include <algorithm>
#include <cstring>
#include <random>

#include "engine/phase1/addresses.h"
#include "tests/conformance/every_backend.h"

namespace pixeltrack::test {
namespace {

using sim::Digi;
using testing::ElementsAre;
using testing::IsEmpty;
using Bytes = std::vector<std::byte>;
using Words = std::vector<std::uint32_t>;

constexpr Digi kDigi = {.module = 400, .row = 10, .column = 20, .adc = 200};

sim::FedWord good_word() {
  return nominal_encoder().encode(kDigi);
}

RawEvent event_of(std::initializer_list<std::pair<std::uint32_t, Bytes>> fragments) {
  RawEvent event;
  for (const auto& [fed, bytes] : fragments) event.add(fed, bytes);
  return event;
}

RawEvent event_of_words(const Words& words) {
  return event_of({{good_word().fed, sim::make_fragment(good_word().fed, words)}});
}

Bytes bytes_of(std::initializer_list<std::uint64_t> words) {
  const auto bytes = std::as_bytes(std::span(words));
  return {bytes.begin(), bytes.end()};
}

int slot_of(sim::FedWord word) {
  const auto fields = word_fields(static_cast<std::int32_t>(word.word));
  return cabling_slot(word.fed, fields.link, fields.roc);
}

TEST_P(EveryBackend, FragmentsAreJudgedByTheirFrames) {
  const std::uint32_t fed = good_word().fed;
  const std::uint64_t pixel = good_word().word;
  const std::uint64_t header = 0x5ULL << 60 | fed << 8;
  const auto trailer = [](std::uint64_t length) { return 0xAULL << 60 | length << 32; };
  constexpr std::uint64_t kMore = 8;
  constexpr std::uint64_t kCrc = 4;
  Bytes ragged = bytes_of({header, pixel, trailer(3)});
  ragged.resize(28);

  using enum FaultType;
  struct Case {
    const char* name;
    Bytes bytes;
    std::uint32_t hits;
    std::vector<FaultType> faults;
  };
  const std::vector<Case> cases = {
      {"good", bytes_of({header, pixel, trailer(3)}), 1, {}},
      {"empty", {}, 0, {}},
      {"no payload", bytes_of({header, trailer(2)}), 0, {}},
      {"chains", bytes_of({header | kMore, header, pixel, trailer(0), trailer(5) | kMore}), 1, {}},
      {"ragged", ragged, 0, {kMalformedFragment}},
      {"one word", bytes_of({header}), 0, {kMalformedFragment}},
      {"no header", bytes_of({pixel, pixel, trailer(3)}), 0, {kMalformedFragment}},
      {"no trailer", bytes_of({header, pixel, pixel}), 0, {kMalformedFragment}},
      {"header chain meets trailer", bytes_of({header | kMore, trailer(2)}), 0, {kMalformedFragment}},
      {"trailer chain meets header", bytes_of({header, trailer(2) | kMore}), 0, {kMalformedFragment}},
      {"headers only", bytes_of({header | kMore, header | kMore}), 0, {kMalformedFragment}},
      {"CRC", bytes_of({header, pixel, trailer(9) | kCrc}), 0, {kCrcError}},
      {"wrong id and length", bytes_of({header ^ 256, pixel, trailer(4)}), 1, {kWrongFedId, kWrongLength}},
  };
  const Engine reconstruct = engine();
  for (const Case& c : cases) {
    SCOPED_TRACE(c.name);
    const Result result = reconstruct(event_of({{fed, c.bytes}}));
    std::vector<Fault> expected;
    for (const FaultType type : c.faults) expected.push_back({fed, type, 1});
    EXPECT_EQ(result.status, Status::kOk);
    EXPECT_EQ(result.faults, expected);
    EXPECT_EQ(result.counts.errors, expected.size());
    EXPECT_EQ(result.counts.hits, c.hits);
    EXPECT_EQ(result.counts.words, 2 * c.hits);
  }
}

TEST_P(EveryBackend, AFedSentTwiceIsDroppedAndOtherDetectorsArePassedOver) {
  const auto [fed, word] = good_word();
  const Bytes good = sim::make_fragment(fed, Words{word});
  const Engine reconstruct = engine();

  const Result twice = reconstruct(event_of({{fed, good}, {fed, good}}));
  EXPECT_THAT(twice.faults, ElementsAre(Fault{fed, FaultType::kRepeatedFragment, 2}));
  EXPECT_EQ(twice.counts.words, 0);

  const Result among_others =
      reconstruct(event_of({{7, good}, {7, good}, {fed, {}}, {fed, good}, {1349, Bytes(3)}, {UINT32_MAX, good}}));
  EXPECT_THAT(among_others.faults, IsEmpty());
  EXPECT_EQ(among_others.counts.hits, 1);
}

TEST_P(EveryBackend, WordsThatAreNoPixelsAreCountedByType) {
  const auto [fed, word] = good_word();
  const auto fields = word_fields(static_cast<std::int32_t>(word));
  const std::uint32_t link = fields.link;
  const std::uint32_t roc = fields.roc;
  Conditions conditions = nominal();
  conditions.readout->cabling[cabling_slot(fed, 48, 8)] = {};
  using sim::payload_word;
  const Words words = {word,
                       0,
                       payload_word(0, 26, 0, 0),
                       payload_word(63, 27, 1, 1),
                       payload_word(link, 25, 0, 0),
                       payload_word(0, 28, 0, 0),
                       payload_word(link, 31, 0, 0),
                       payload_word(0, 1, 2, 1),
                       payload_word(49, 1, 2, 1),
                       payload_word(link, 0, 2, 1),
                       payload_word(link, 9, 2, 1),
                       payload_word(48, 8, 2, 1),
                       payload_word(link, roc, 26 << 8 | 2, 1),  // column 52
                       payload_word(link, roc, 1, 1),            // row 80
                       payload_word(link, roc, 162, 1)};         // row -1

  const Result result = engine(conditions)(event_of_words(words));

  EXPECT_THAT(result.faults,
              ElementsAre(Fault{fed, FaultType::kErrorWord, 3}, Fault{fed, FaultType::kBadAddress, 4},
                          Fault{fed, FaultType::kUnconnectedChip, 1}, Fault{fed, FaultType::kPixelOutsideChip, 3}));
  EXPECT_EQ(result.counts, (Counts{.modules = 1, .words = 16, .hits = 1, .errors = 11}));
}

TEST_P(EveryBackend, EveryCopyOfARepeatedPixelIsDroppedAndNoLongerJoinsItsNeighbours) {
  const auto at_row = [](int row, int adc) { return Digi{kDigi.module, row, kDigi.column, adc}; };
  for (const std::array<int, 5> rows : {std::array{11, 10, 11, 12, 11}, {10, 11, 11, 11, 12}}) {
    const std::array digis = {at_row(rows[0], 190), at_row(rows[1], 200), at_row(rows[2], 200), at_row(rows[3], 200),
                              at_row(rows[4], 190)};
    const Result result = engine()(nominal_encoder().make_event(digis));
    EXPECT_THAT(result.faults, ElementsAre(Fault{good_word().fed, FaultType::kRepeatedPixel, 3}));
    EXPECT_EQ(result.pixels.size(), 2);
    EXPECT_EQ(result.counts.hits, 2);
  }
}

TEST_P(EveryBackend, MaskedPixelsAreDroppedSilentlyUnlessTheyAreFaultyToo) {
  const auto [fed, word] = good_word();
  for (const int code : {nominal().readout->gain_scale.dead_code, nominal().readout->gain_scale.noisy_code}) {
    Conditions conditions = nominal();
    conditions.readout->gains[gain_index(kDigi.module, kDigi.column, 0)].pedestal = code;
    const Engine reconstruct = engine(conditions);
    EXPECT_EQ(reconstruct(event_of_words({word})).counts, (Counts{.words = 2}));
    EXPECT_THAT(reconstruct(event_of_words({word, word})).faults,
                ElementsAre(Fault{fed, FaultType::kRepeatedPixel, 2}));
  }
  Conditions conditions = nominal();
  conditions.readout->cabling[slot_of(good_word())].state = ChipState::kMasked;
  const std::uint32_t outside = word | 31 << 16;
  const Result result = engine(conditions)(event_of_words({word, word, outside}));
  EXPECT_THAT(result.faults, ElementsAre(Fault{fed, FaultType::kPixelOutsideChip, 1}));
  EXPECT_THAT(result.pixels, IsEmpty());
}

TEST_P(EveryBackend, ChargeFollowsTheCalibrationWithinItsBounds) {
  Conditions conditions = nominal();
  conditions.readout->gain_scale = {
      .min_pedestal = 2, .pedestal_step = 0.5, .min_gain = 1, .gain_step = 0.25, .dead_code = 255, .noisy_code = 254};
  std::fill(conditions.readout->gains.begin(), conditions.readout->gains.end(),
            GainCodes{.gain = 20, .pedestal = 16});  // 6 and 10
  const std::vector<Digi> digis = {{0, 1, 1, 110}, {400, 1, 1, 0}, {400, 1, 5, 110}, {400, 1, 9, 255}};
  std::vector<int> charges;
  for (const Pixel& pixel : engine(conditions)(nominal_encoder().make_event(digis)).pixels)
    charges.push_back(pixel.charge);
  EXPECT_THAT(charges, ElementsAre(600 * 50 - 670, 100, 600 * 47 - 60, 65535));
}

TEST_P(EveryBackend, DecodingUndoesEncoding) {
  std::mt19937 random(1);
  std::map<std::tuple<int, int, int>, int> adc_at;
  for (int i = 0; i < 20000; ++i) adc_at[{random() % kModules, random() % 416, random() % 160}] = random() % 256;
  std::vector<Digi> digis;
  digis.reserve(adc_at.size());
  for (const auto& [at, adc] : adc_at) digis.push_back({std::get<0>(at), std::get<2>(at), std::get<1>(at), adc});
  std::vector<Digi> shuffled = digis;
  std::shuffle(shuffled.begin(), shuffled.end(), random);

  std::vector<Digi> decoded;
  for (const Pixel& p : engine()(nominal_encoder().make_event(shuffled)).pixels) {
    decoded.push_back({p.module, p.row, p.column, p.adc});
  }
  EXPECT_TRUE(decoded == digis);
}

// `cpu` sorts a FED's words with a network, whose shape depends on their number.
TEST_P(EveryBackend, AnyNumberOfWordsInAnyOrderGivesItsPixelsAlsoAmongErrorWords) {
  constexpr std::uint32_t kErrorWord = sim::payload_word(1, 29, 0, 0);
  const Engine reconstruct = engine();
  std::mt19937 random(4);
  for (const std::size_t count :
       {1, 2, 15, 17, 31, 32, 33, 63, 65, 97, 255, 256, 257, 289, 511, 513, 769, 1025, 2100}) {
    std::map<std::pair<int, int>, int> adc_at;
    while (adc_at.size() < count) adc_at[{random() % kModuleColumns, random() % kModuleRows}] = random() % 256;
    std::vector<Digi> digis;
    Words words(1 + count / 100, kErrorWord);
    for (const auto& [at, adc] : adc_at) {
      digis.push_back({kDigi.module, at.second, at.first, adc});
      words.push_back(nominal_encoder().encode(digis.back()).word);
    }
    std::shuffle(words.begin(), words.end(), random);

    const Result result = reconstruct(event_of_words(words), {.pixels = true});
    std::vector<Digi> decoded;
    for (const Pixel& p : result.pixels) decoded.push_back({p.module, p.row, p.column, p.adc});
    EXPECT_TRUE(decoded == digis) << count;
    EXPECT_EQ(result.counts.errors, 1 + count / 100);
    const auto by_column = [](const Digi& digi) { return nominal_encoder().encode(digi).word; };
    words.assign(1 + count / 100, kErrorWord);
    std::ranges::transform(digis, std::back_inserter(words), by_column);
    EXPECT_TRUE(identical(result, reconstruct(event_of_words(words), {.pixels = true}))) << count;
  }
}

TEST_P(EveryBackend, TheOrderOfWordsAndFragmentsAndTheCablingChangeNothing) {
  const Result expected = engine()(quiet_event(2));
  std::vector<Digi> digis;
  for (const Pixel& p : expected.pixels) digis.push_back({p.module, p.row, p.column, p.adc});
  std::mt19937 random(2);
  std::shuffle(digis.begin(), digis.end(), random);

  // Every module now hangs on many FEDs.
  Conditions rewired = nominal();
  std::vector<CablingSlot*> slots;
  for (CablingSlot& slot : rewired.readout->cabling) {
    if (slot.state == ChipState::kActive) slots.push_back(&slot);
  }
  for (CablingSlot* slot : slots) std::swap(*slot, *slots[random() % slots.size()]);
  std::shuffle(rewired.readout->feds.begin(), rewired.readout->feds.end(), random);

  Result result = engine(rewired)(sim::RawEncoder(rewired).make_event(digis));
  result.counts.words = expected.counts.words;  // the padding differs
  ASSERT_GT(expected.counts.tracks, 20);
  EXPECT_TRUE(identical(result, expected));
}

TEST_P(EveryBackend, RandomDamageHarmsNoOtherEvent) {
  const RawEvent quiet = quiet_event(3);
  const Engine reconstruct = engine();
  const Engine cpu;
  const Result alone = reconstruct(quiet);
  std::mt19937 random(3);
  for (const unsigned one_in : {2000, 50, 3}) {
    RawEvent damaged;
    for (const Fragment& fragment : quiet.fragments()) {
      Bytes bytes(fragment.bytes.begin(), fragment.bytes.end());
      for (std::byte& byte : bytes) byte = random() % one_in == 0 ? static_cast<std::byte>(random()) : byte;
      if (random() % 20 == 0) bytes.resize(random() % bytes.size());
      damaged.add(fragment.fed, bytes);
    }
    const Event good = {.fragments = quiet.fragments(), .products = kEverything};
    const std::vector<Result> results =
        reconstruct.batch(std::array{good, Event{.fragments = damaged.fragments(), .products = kEverything}, good});
    EXPECT_GT(results[1].counts.errors, 0);
    EXPECT_TRUE(identical(results[1], cpu(damaged)));
    EXPECT_TRUE(identical(results[0], alone));
    EXPECT_TRUE(identical(results[2], alone));
  }
}

}  // namespace
}  // namespace pixeltrack::test
