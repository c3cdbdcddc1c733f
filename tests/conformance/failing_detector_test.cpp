// What a result says of a detector that fails: silent FEDs, errors as CMS numbers them, and masked modules.
#include <algorithm>
#include <random>
#include <set>

#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "engine/phase1/addresses.h"
#include "engine/runtime/census.h"
#include "engine/runtime/regions.h"
#include "tests/conformance/every_backend.h"
#include "tests/reference/reference.h"
#include "tests/support/files.h"
#include "tests/support/toy_detector.h"

namespace pixeltrack::test {
namespace {

using sim::payload_word;
using testing::ElementsAre;
using testing::IsEmpty;

const sim::FedWord& a_pixel() {
  static const sim::FedWord word = nominal_encoder().encode({.module = 400, .row = 10, .column = 20, .adc = 200});
  return word;
}

RawEvent event_of_frame(const std::vector<std::uint64_t>& words) {
  RawEvent event;
  event.add(a_pixel().fed, std::as_bytes(std::span(words)));
  return event;
}

/// Drops, repeats and breaks some fragments, and puts runs of faulty words into others.
RawEvent with_random_faults(const RawEvent& sound, std::mt19937& random) {
  const auto below = [&](std::size_t bound) { return static_cast<std::uint32_t>(random() % bound); };
  RawEvent event;
  for (const Fragment& fragment : sound.fragments()) {
    std::vector<std::uint32_t> words(fragment.bytes.size() / 4 - 4);
    std::copy_n(&fragment.bytes[8], 4 * words.size(), reinterpret_cast<std::byte*>(words.data()));
    // The host has a quicker way for a FED whose only faults are error words.
    const std::uint32_t lowest_roc = below(2) * 25;
    for (std::uint32_t run = below(6); run > 0; --run) {
      const std::uint32_t address = payload_word(below(52), lowest_roc + below(32 - lowest_roc), 0, 0);
      const std::uint32_t place = below(words.size() + 1);
      for (std::uint32_t i = below(4); i > 0; --i)
        words.insert(words.begin() + place, below(5) == 0 ? 0 : address | below(1 << 21));
    }
    std::vector<std::byte> bytes = sim::make_fragment(fragment.fed, words);
    for (const std::size_t frame_word : {std::size_t{0}, bytes.size() - 8}) {
      // These bits hold the CRC flag, the flag for a further word, the FED, the length and the marker.
      for (const std::size_t bit : {2, 3, 8, 32, 60}) {
        if (below(25) == 0) bytes[frame_word + bit / 8] ^= std::byte{1} << bit % 8;
      }
    }
    if (below(40) == 0) bytes.resize(below(bytes.size()));
    for (std::uint32_t copies = below(20) == 0 ? below(3) : 1; copies > 0; --copies) event.add(fragment.fed, bytes);
  }
  return event;
}

void expect_unpacked_as_in_reference(const Result& result, const reference::Unpacked& expected) {
  std::vector<Fault> faults = result.faults;
  std::uint32_t repeated = 0;
  for (const Fault& fault : faults) repeated += fault.type == FaultType::kRepeatedPixel ? fault.count : 0;
  std::erase_if(faults, [](const Fault& fault) { return fault.type == FaultType::kRepeatedPixel; });
  EXPECT_EQ(faults, expected.faults);
  EXPECT_EQ(result.fed_errors, expected.errors);
  EXPECT_EQ(result.silent_feds, expected.silent_feds);
  EXPECT_EQ(result.counts.words, expected.words);
  std::map<std::uint32_t, std::uint32_t> pixels_of_module;
  for (const Pixel& pixel : result.pixels) ++pixels_of_module[pixel.module];
  EXPECT_TRUE(repeated > 0 || pixels_of_module == expected.pixels_of_module);
}

TEST_P(EveryBackend, RandomFaultsAreReportedAsInTheReferenceByBothSetsOfRules) {
  const RawEvent quiet = quiet_event(3);
  std::mt19937 random(18);
  std::set<std::uint32_t> types;
  for (int round = 0; round < 4; ++round) {
    settings.reconstruction.cmssw_unpacking = round % 2 == 1;
    for (int i = 0; i < round / 2 * 50; ++i) settings.reconstruction.masked_modules.push_back(random() % kModules);
    const Engine reconstruct = engine();
    for (int i = 0; i < 3; ++i) {
      const RawEvent event = with_random_faults(quiet, random);
      const Result result = reconstruct(event, {.pixels = true, .stop_after_hits = true});
      expect_unpacked_as_in_reference(
          result, reference::unpack(event.fragments(), *nominal().readout, settings.reconstruction));
      for (const FedError& error : result.fed_errors) types.insert(error.cms_type);
    }
  }
  EXPECT_THAT(types, ElementsAre(25, 28, 29, 30, 31, 32, 33, 34, 36, 37, 39, 40));
}

TEST_P(EveryBackend, ErrorWordsKeepTheirTypeAndLinkAndCmsswCountsFewer) {
  const std::uint32_t fed = a_pixel().fed;
  const std::uint32_t link = a_pixel().word >> 26;
  constexpr std::uint32_t kFirstOfTimeout = 1 << 12;
  const std::vector<std::uint32_t> words = {payload_word(link, 25, 0, 0),
                                            0,
                                            payload_word(link, 25, 0, 1),  // one run
                                            payload_word(50, 25, 0, 0),    // no such link
                                            payload_word(3, 29, kFirstOfTimeout, 0),
                                            payload_word(4, 29, 0, 0),
                                            payload_word(5, 30, 8, 0),
                                            payload_word(6, 30, 1, 0),
                                            payload_word(7, 30, 2, 0),
                                            a_pixel().word};
  RawEvent event;
  event.add(fed, sim::make_fragment(fed, words));
  const auto sorted = [](std::vector<FedError> errors) {
    std::ranges::sort(errors, {}, [](const FedError& error) { return std::pair(error.link, error.cms_type); });
    return errors;
  };

  const Result all = engine()(event);
  EXPECT_EQ(all.fed_errors, sorted({{fed, link, 25, 2},
                                    {fed, 50, 25, 1},
                                    {fed, 3, 29, 1},
                                    {fed, 4, 29, 1},
                                    {fed, 5, 30, 1},
                                    {fed, 6, 40, 1},
                                    {fed, 7, 30, 1}}));
  EXPECT_THAT(all.faults, ElementsAre(Fault{fed, FaultType::kErrorWord, 8}));

  settings.reconstruction.cmssw_unpacking = true;
  const Result fewer = engine()(event);
  EXPECT_EQ(fewer.fed_errors, sorted({{fed, link, 25, 1}, {fed, 3, 29, 1}, {fed, 5, 30, 1}, {fed, 6, 40, 1}}));
  EXPECT_EQ(fewer.counts.errors, 4);
  EXPECT_EQ(fewer.counts.hits, 1);
}

TEST_P(EveryBackend, CmsswUnpacksAFragmentWithABadMarker) {
  const std::uint32_t fed = a_pixel().fed;
  const std::uint64_t pixel = a_pixel().word;
  const std::uint64_t header = 0x5ULL << 60 | 77 << 20 | fed << 8;
  const std::uint64_t trailer = 0xAULL << 60 | 3ULL << 32;
  settings.reconstruction.cmssw_unpacking = true;
  const Engine reconstruct = engine();

  const Result no_header = reconstruct(event_of_frame({header ^ 1ULL << 60, pixel, trailer}));
  EXPECT_EQ(no_header.counts, (Counts{.modules = 1, .words = 2, .hits = 1}));
  const Result no_trailer = reconstruct(event_of_frame({header, pixel, trailer ^ 1ULL << 60}));
  EXPECT_EQ(no_trailer.counts, (Counts{.modules = 1, .words = 2, .hits = 1, .errors = 1, .bunch_crossing = 77}));
  EXPECT_THAT(no_trailer.fed_errors, ElementsAre(FedError{fed, 0, 33, 1}));
  const Result crc_first = reconstruct(event_of_frame({0, pixel, 4}));
  EXPECT_EQ(crc_first.counts, (Counts{.errors = 1}));
  EXPECT_THAT(crc_first.fed_errors, ElementsAre(FedError{fed, 0, 39, 1}));
}

TEST_P(EveryBackend, TheReferenceFaultsGiveCmsswsCounts) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  const std::vector<RawEvent> events = read_events(reference_data() / "faults");
  const Conditions conditions = read_conditions(reference_data() / "faults");
  const Engine by_default = engine(conditions);
  settings.reconstruction = shipped_preset("run3");
  const Engine as_cmssw = engine(conditions);
  EXPECT_EQ(by_default(events[9]).counts.errors, 30);
  EXPECT_EQ(as_cmssw(events[9]).counts.errors, 21);
  EXPECT_EQ(by_default(events[13]).faults.size(), 3);
  EXPECT_THAT(as_cmssw(events[13]).faults, IsEmpty());
  for (const RawEvent& event : std::span(events).first(21)) {
    expect_unpacked_as_in_reference(as_cmssw(event),
                                    reference::unpack(event.fragments(), *conditions.readout, settings.reconstruction));
  }
}

TEST_P(EveryBackend, OnlyTheFedsThatAreNeededCanBeSilent) {
  const RawEvent quiet = quiet_event(1);
  const Engine reconstruct = engine();
  EXPECT_THAT(reconstruct(quiet).silent_feds, IsEmpty());
  EXPECT_TRUE(identical(reconstruct(RawEvent()), result_of_no_fragments()));

  std::vector<Fragment> fragments(quiet.fragments().begin() + 1, quiet.fragments().end());
  fragments[3].bytes = {};
  fragments[5].bytes = fragments[5].bytes.first(5);
  EXPECT_THAT(reconstruct(Event{fragments}).silent_feds, ElementsAre(quiet.fragments()[0].fed, fragments[3].fed));

  const std::array regions = {Region{0, 1, 0.2F, 0.2F}};
  const std::vector<std::uint32_t> needed = reconstruct(Event{.fragments = {}, .regions = regions}).silent_feds;
  EXPECT_EQ(needed, RegionMap(nominal(), settings.reconstruction).feds_for(regions, std::nullopt));
  EXPECT_LT(needed.size(), quiet.fragments().size());
  fragments.assign(quiet.fragments().begin(), quiet.fragments().end());
  std::erase_if(fragments, [&](const Fragment& fragment) { return !std::ranges::binary_search(needed, fragment.fed); });
  EXPECT_THAT(reconstruct(Event{.fragments = fragments, .regions = regions}).silent_feds, IsEmpty());
}

TEST_P(EveryBackend, AMaskInTheSettingsActsAsOneInTheConditions) {
  const RawEvent quiet = quiet_event(2);
  const Result unmasked = engine()(quiet);
  Conditions flagged = nominal();
  for (CablingSlot& slot : flagged.readout->cabling) {
    if (slot.state == ChipState::kActive && slot.module % 7 == 0) slot.state = ChipState::kMasked;
  }
  const Engine with_flags = engine(flagged);
  for (int module = 0; module < kModules; module += 7) {
    const auto id = static_cast<std::int32_t>(nominal().readout->modules[module].detector_id);
    settings.reconstruction.masked_modules.push_back(module % 2 == 0 ? module : id);
  }
  const Engine with_mask = engine();

  const std::array regions = {Region{0, 1, 1.5F, 1.5F}};
  for (const std::span<const Region> chosen : {std::span<const Region>(), std::span<const Region>(regions)}) {
    const Event event = {.fragments = quiet.fragments(), .products = kEverything, .regions = chosen};
    Result expected = with_flags(event);
    const Result masked = with_mask(event);
    ASSERT_GT(expected.counts.tracks, 3);
    EXPECT_LT(masked.counts.words, expected.counts.words);
    expected.counts.words = masked.counts.words;
    EXPECT_TRUE(identical(masked, expected));
  }

  // Hits that are the input keep their numbers.
  const Result expected = with_flags(quiet, {.hits = true});
  const Result of_hits = with_mask(HitColumns(unmasked.hits).input(), {});
  ASSERT_EQ(of_hits.tracks.size(), expected.tracks.size());
  for (std::size_t i = 0; i < expected.tracks.size(); ++i) {
    EXPECT_EQ(of_hits.tracks[i].covariance, expected.tracks[i].covariance);
    EXPECT_EQ(unmasked.hits.at(of_hits.tracks[i].hits[2]), expected.hits.at(expected.tracks[i].hits[2]));
  }

  settings.reconstruction.masked_modules = {kModules};
  EXPECT_THAT([&] { engine(); }, fails_with("`reconstruction.masked_modules` has 1856, but the modules"));
}

TEST_P(EveryBackend, TheCensusHasTheWordsOfEachFedAndTheHitsOfEachModule) {
  const std::array raw = {quiet_event(1), quiet_event(2), quiet_event(3)};
  const std::array regions = {Region{0, 1, 1, 1}};
  const std::array<Event, 4> events = {{{raw[0].fragments(), {}, kEverything},
                                        {raw[1].fragments(), {}, kEverything},
                                        {raw[2].fragments(), {}, kEverything},
                                        {.fragments = raw[2].fragments(), .regions = regions}}};
  std::array<Census, 4> census = {{{true}, {false}, {true}, {true}}};
  std::array<Result, 4> results;
  std::vector<Work> batch;
  for (int i = 0; i < 4; ++i) batch.push_back({.event = &events[i], .result = &results[i], .census = &census[i]});
  const Engine reconstruct = engine();
  reconstruct.worker().reconstruct(batch);

  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(identical(results[i], reconstruct(events[i])));
    std::array<std::uint32_t, kMaxFeds> words = {};
    for (const Fragment& fragment : raw[i].fragments()) words[fragment.fed - kFirstFed] = fragment.bytes.size() / 4 - 4;
    EXPECT_EQ(census[i].fed_words, words);
    std::vector<std::uint32_t> hits(kModules);
    for (const Hit& hit : results[i].hits) ++hits[hit.module];
    EXPECT_TRUE(i == 1 ? census[i].module_hits.empty() : census[i].module_hits == hits) << i;
  }
  EXPECT_THAT(census[3].module_hits, IsEmpty());
}

}  // namespace
}  // namespace pixeltrack::test
