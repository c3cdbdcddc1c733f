// From payload words to calibrated pixels.
//
// Words that point to no pixel are dropped at once, and the others are sorted by address if they need it. Table
// look-ups are scalar loops of their own: that beats gather instructions, and lets many cache misses overlap.
#include "backends/cpu/raw/simd/stages.h"

#include "backends/cpu/simd/shorts.h"
#include "backends/cpu/simd/sort.h"
#include "engine/phase1/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// As many payload words as `Shorts` has lanes. Each field of a word fits in 16 bits, so `bits` gives it as `Shorts`,
/// and the formulas of engine/phase1 then work on twice as many words at once.
struct Words {
  const std::int32_t* first;
};

template <int High, int Low>
PIXELTRACK_HD Shorts bits(Words words) {
  // The ADC is the lowest byte. The pixel's address lies in the next two bytes, and the chip's in the last two.
  constexpr int kByte = Low < 8 ? 0 : High < 24 ? 1 : 2;
  return pixeltrack::bits<High - 8 * kByte, Low - 8 * kByte>(load_parts<kByte>(words.first));
}

/// Writes the `ChipEntry` of each word.
PIXELTRACK_HD void look_up_chips(const ChipEntries& chips, const std::int32_t* words, Array<std::int16_t> entries) {
#if HWY_TARGET <= HWY_AVX3
  // The table fits in twelve registers, and one shuffle picks 32 entries from two of them.
  constexpr int kPerShuffle = 2 * kShortLanes;
  static_assert(kSlotsPerFed % kPerShuffle == 0);
  std::array<Shorts, kSlotsPerFed / kShortLanes> table;
  PIXELTRACK_UNROLL
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = load(&chips[i * kShortLanes]);
  for (int i = 0; i < entries.size; i += kShortLanes) {
    // Each shuffle replaces some lanes' indices by their entries.
    const Shorts index = chip_index(Words{words + i});
    Shorts found = select(index < kSlotsPerFed, index, Shorts(ChipEntry<Shorts>::kNotRead));
    PIXELTRACK_UNROLL
    for (std::size_t k = 0; k < table.size(); k += 2) {
      found.raw.raw = _mm512_mask2_permutex2var_epi16(
          table[k].raw.raw, found.raw.raw, lane_bits((index & -kPerShuffle) == static_cast<int>(k) * kShortLanes),
          table[k + 1].raw.raw);
    }
    store(found, &entries[i]);
  }
#else
  for (int i = 0; i < entries.size; i += kShortLanes) store(chip_index(Words{words + i}), &entries[i]);
  for_each_eight(entries, [&](std::int16_t* eight) PIXELTRACK_LAMBDA {
    PIXELTRACK_UNROLL
    for (int i = 0; i < 8; ++i) eight[i] = chips[eight[i]];
  });
  store(Shorts(ChipEntry<Shorts>::kNotRead), entries.end());
#endif
}

constexpr int kNoAddress = -1;

/// Removes the words that have `kNoAddress`, and returns how many stay.
[[gnu::noinline]] int drop_words(const ReadoutTables& tables, int fed, Array<std::int32_t> words,
                                 std::int32_t* addresses, FaultCounts& faults) {
  int kept = 0;
  for (int i = 0; i < words.size; i += kLanes) {
    const Ints address = load(addresses + i);
    const unsigned dropped = lane_bits(address == kNoAddress) & first_lanes(words.size - i);
    for (unsigned left = dropped; left != 0; left &= left - 1)
      account_for_dropped_word(tables, fed, words[i + __builtin_ctz(left)], faults);
    const Compressor compress(~dropped & first_lanes(words.size - i));
    store(compress(load(&words[i])), &words[kept]);
    store(compress(address), addresses + kept);
    kept += compress.count();
  }
  return kept;
}

/// Appends a FED's words.
void locate_fed(const Context& context, const ReadoutGroup& group, int fed, const Payload& payload, LocatedWords& to,
                FaultCounts& faults) {
  const Arena::Scope scope(context.scratch);
  const ReadoutTables& tables = *context.tables.readout;
  int count = static_cast<int>(payload.words);
  std::int32_t* const words = to.words + to.count;
  std::int32_t* const addresses = to.addresses + to.count;
  const Array<std::int16_t> entries = array_for_shorts<std::int16_t>(context.scratch, count);
  std::memcpy(words, payload.bytes, payload.words * sizeof(std::int32_t));
  store({0, 0}, words + count);  // a word of 0 points to no pixel
  look_up_chips(tables.chips[fed], words, entries);

  const Shorts layer0_modules = group.layer0_modules;
  int pixels = 0;
  for (int i = 0; i < count; i += kShortLanes) {
    const ChipEntry<Shorts> chip = {load(&entries[i])};
    const RowColumn<Shorts> in_chip = pixel_in_chip(Words{words + i}, chip.module_in_group() < layer0_modules);
    const RowColumn<Shorts> pixel = pixel_in_module(in_chip, chip.place());
    const ShortMasks is_pixel = chip.is_read() && is_inside_chip(in_chip);
    store_words(select(is_pixel, PixelAddress::low_half(pixel.column, pixel.row), kNoAddress),
                select(is_pixel, PixelAddress::high_half(pixel.column, chip.module_in_group()), kNoAddress),
                addresses + i);
    pixels += __builtin_popcount(lane_bits(is_pixel));
  }
  // Most often the only word to drop is a filler at the end.
  while (count > pixels && addresses[count - 1] == kNoAddress)
    account_for_dropped_word(tables, fed, words[--count], faults);
  to.count += count > pixels ? drop_words(tables, fed, {words, count}, addresses, faults) : count;
}

/// Fills `gain_indices` and `gain_lines`. If `needs_order`, it gives up at the first address that is below the one
/// before, and returns false.
PIXELTRACK_HD bool list_gains(const ReadoutGroup& group, bool needs_order, LocatedWords& to) {
  constexpr int kGainsPerLine = kCacheLineBytes / sizeof(GainCodes);
  std::int32_t* const indices = to.gain_indices;
  const std::int32_t* const addresses = to.addresses;
  const int first_place = group.first_place;
  std::int32_t* const lines = to.gain_lines.data;
  const int count = to.count;
  pad_indices(to.addresses, count);
  Ints before = 0;
  std::ptrdiff_t listed = 0;
  for (int i = 0; i < count; i += kLanes) {
    const Ints address = load(addresses + i);
    const Ints previous = shifted_up(address, std::exchange(before, address));
    if (lane_bits(address < previous) != 0 && needs_order) return false;
    const Ints index = PixelAddress::gain_index(address, first_place);
    store(index, indices + i);
    const Compressor compress(lane_bits(((address ^ previous) >> PixelAddress::kHalfShift) > kGainsPerLine - 1));
    store(compress(index), lines + listed);
    listed += compress.count();
  }
  to.gain_lines.size = static_cast<int>(listed);
  return true;
}

constexpr int kAdcBits = 8;

/// True if `sort_words` suits the group, as it does all groups of CMS's cabling. The pixels of another group, or of a
/// very noisy one, are sorted later and more slowly.
bool can_sort_words(const ReadoutGroup& group, const LocatedWords& located) {
  constexpr int kMostModules = 1 << (31 - kAdcBits - PixelAddress::kModuleShift);
  constexpr int kMostWords = 1 << 16;
  return group.feds.size() == 1 && group.modules.size() <= kMostModules && located.count <= kMostWords;
}

/// Sorts by address. A word's address and ADC count fit in one key together, so nothing else has to move.
PIXELTRACK_HD void sort_words(const LocatedWords& located) {
  static_assert(kRoomAfterKeys <= kMaxLanes * kMaxLanes, "`LocatedWords::words` has that much room");
  std::int32_t* const words = located.words;
  std::int32_t* const addresses = located.addresses;
  const int count = located.count;
  for (int i = 0; i < count; i += kLanes)
    store((load(addresses + i) << kAdcBits) | word_fields(load(words + i)).adc, words + i);
  sort_keys({words, count});
  for (int i = 0; i < count; i += kLanes) store(load(words + i) >> kAdcBits, addresses + i);
}

/// Appends each of a FED's words, which are those from `first` to `end`, to the pixels or else to those that are dead
/// or noisy.
void calibrate_fed(const Context& context, const ReadoutGroup& group, int fed, const LocatedWords& from, int first,
                   int end, const std::byte* upcoming, Pixels& pixels, Pixels& masked) {
  const std::int32_t* const words = from.words;
  const std::int32_t* const addresses = from.addresses;
  const std::int32_t* const gains = from.gain_indices;
  const GainScale scale = context.tables.readout->gain_scale;
  const CalibrationSettings settings = context.tables.settings.calibration;
  const Ints end_of_layer0 = PixelAddress::make(0, group.layer0_modules, 0);
  PackedPixel* next = pixels.end();
  for (std::ptrdiff_t i = first; i < end; i += kLanes, next += kLanes) {
    prefetch_at(upcoming, i * sizeof(std::int32_t));
    const Ints adc = word_fields(load(words + i)).adc;
    const Ints codes = load(gains + i);
    const Ints pedestal = codes >> 8;
    const Ints address = load(addresses + i);
    const Ints charge = calibrated_charge(adc, codes & 0xFF, pedestal, address < end_of_layer0, scale, settings);
    store(zip(address, PackedPixel::make_signal(Ints(fed), adc, charge)), &next->address);
    if (const unsigned lanes = lane_bits(is_dead_or_noisy(pedestal, scale)); lanes != 0) [[unlikely]] {
      const PackedPixel* const pack = next;
      PackedPixel* kept = next;
      for (int lane = 0; lane < min(kLanes, static_cast<int>(end - i)); ++lane) {
        const bool is_masked = (lanes >> lane & 1) != 0;
        (is_masked ? masked[masked.size++] : *kept++) = pack[lane];
        next -= static_cast<int>(is_masked);
      }
    }
  }
  pixels.size = end - masked.size;
}

}  // namespace

void locate(const Context& context, const ReadoutGroup& group, const Payloads& payloads, LocatedWords& to,
            FaultCounts& faults) {
  to.count = 0;
  for (std::size_t i = 0; i < group.feds.size(); ++i) {
    const int fed = group.feds[i];
    if (payloads.of_fed[fed].words > 0) locate_fed(context, group, fed, payloads.of_fed[fed], to, faults);
    to.ends[i] = to.count;
  }
  while (!list_gains(group, can_sort_words(group, to), to)) sort_words(to);
}

Pixels unpack(const Context& context, const ReadoutGroup& group, const LocatedWords& located, const std::byte* upcoming,
              FaultCounts& faults) {
  const GainCodes* const gains = context.tables.readout->gains.data;
  for_each_eight(Array<std::int32_t>{located.gain_indices, located.count},
                 [gains](std::int32_t* eight) PIXELTRACK_LAMBDA {
                   PIXELTRACK_UNROLL
                   for (int i = 0; i < 8; ++i) eight[i] = __builtin_bit_cast(std::uint16_t, gains[eight[i]]);
                 });
  Pixels pixels = {context.scratch.array<PackedPixel>(located.count).data};
  const Arena::Scope scope(context.scratch);
  Pixels masked = {context.scratch.array<PackedPixel>(located.count).data};
  for (std::size_t i = 0; i < group.feds.size(); ++i)
    calibrate_fed(context, group, group.feds[i], located, pixels.size + masked.size, located.ends[i], upcoming, pixels,
                  masked);
  // A dead or noisy pixel is no fault, unless it is repeated.
  if (masked.size > 1) drop_repeated_pixels(masked, faults);
  return pixels;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
