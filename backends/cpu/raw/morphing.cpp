// Morphing for one readout group. The pixels of its morphed modules go into a bitmap, from which each takes the patch
// around itself. `engine/phase1/morphing.h` has the rule.
#include "engine/phase1/morphing.h"

#include "backends/cpu/raw/clusters.h"

namespace pixeltrack::cpu {
namespace {

/// The pixels of some modules, column by column. Each module has an empty margin, so that no patch reaches another.
class Bitmap {
 public:
  Bitmap(Arena& arena, int modules)
      : bytes_(arena.zeros<std::uint8_t>(modules * kColumns * kRows / 8)),
        pixels_(arena.array<int>(modules * kColumns * kRows)) {}

  static int place(int module, int row, int column) {
    return (module * kColumns + column + Patch::kReach) * kRows + row + Patch::kReach;
  }

  void add(int place, int pixel) const {
    bytes_[place / 8] |= 1 << place % 8;
    pixels_[place] = pixel;
  }

  int pixel_at(int place) const { return pixels_[place]; }

  Patch patch_around(int place) const {
    const int corner = place - Patch::kReach * kRows - Patch::kReach;
    Patch patch;
    for (int c = 0; c < Patch::kSide; ++c) {
      std::uint16_t rows = 0;
      std::memcpy(&rows, &bytes_[corner / 8 + c * (kRows / 8)], sizeof(rows));
      patch.columns[c] = rows >> corner % 8 & ((1 << Patch::kSide) - 1);
    }
    return patch;
  }

 private:
  static constexpr int kRows = kModuleRows + 2 * Patch::kReach;
  static constexpr int kColumns = kModuleColumns + 2 * Patch::kReach;
  static_assert(kRows % 8 == 0, "each column starts with a byte of its own");

  Array<std::uint8_t> bytes_;
  Array<int> pixels_;  ///< holds anything where no bit is set
};

}  // namespace

void join_over_bridges(Arena& scratch, const ReadoutGroup& group, Pixels pixels, const ClusterSettings& settings,
                       Array<int> parent) {
  const Arena::Scope scope(scratch);
  const Array<int> in_bitmap = scratch.array<int>(static_cast<int>(group.modules.size()));
  int modules = 0;
  for (int i = 0; i < in_bitmap.size; ++i)
    in_bitmap[i] = mending_of(group.modules[i], settings) != Mending::kNone ? modules++ : -1;
  if (modules == 0) return;
  const auto for_each_pixel = [&](auto visit) {
    for (int i = 0; i < pixels.size; ++i) {
      const std::int32_t address = pixels[i].address;
      const int module = in_bitmap[PixelAddress::module_in_group(address)];
      if (module >= 0) visit(i, module, PixelAddress::row(address), PixelAddress::column(address));
    }
  };
  const Bitmap bitmap(scratch, modules);
  for_each_pixel([&](int i, int module, int row, int column) { bitmap.add(Bitmap::place(module, row, column), i); });
  for_each_pixel([&](int i, int module, int row, int column) {
    const Patch around = bitmap.patch_around(Bitmap::place(module, row, column));
    const Mending mending = mending_of(group.modules[PixelAddress::module_in_group(pixels[i].address)], settings);
    for_each_bridged_pixel(mending, around, row, column, [&](int other_row, int other_column) {
      merge_trees(parent, i, bitmap.pixel_at(Bitmap::place(module, other_row, other_column)));
    });
  });
}

}  // namespace pixeltrack::cpu
