#include "backends/cpu/tracking/simd/windows.h"

#if HWY_TARGET != HWY_SCALAR

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// Gives each of several items the same number of lanes, its slots, in a row.
struct Spread {
  static constexpr std::int32_t kUnused = 1 << 20;  ///< the slot of a lane that is left over

  int items;
  std::array<std::int32_t, kLanes> item;
  std::array<std::int32_t, kLanes> slot;
};

/// By the number of slots.
constexpr auto kSpreads = [] {
  std::array<Spread, kLanes + 1> spreads = {};
  for (int slots = 1; slots <= kLanes; ++slots) {
    Spread& spread = spreads[slots];
    spread.items = kLanes / slots;
    for (int lane = 0; lane < kLanes; ++lane) {
      spread.item[lane] = lane / slots;
      spread.slot[lane] = lane < spread.items * slots ? lane % slots : Spread::kUnused;
    }
  }
  return spreads;
}();

}  // namespace

Neighbourhood::Neighbourhood(Arena& arena, const CutTables& cuts, const AzimuthLists& lists, int layer, Side side)
    : size(cuts.end(side, layer) - cuts.begin(side, layer)),
      packs(arena.zeros<NeighbourLanes>((size - 1) / kLanes + 1)) {
  const Spread& spread = kSpreads[min(size, kLanes)];
  for (int p = 0; p < packs.size; ++p) {
    NeighbourLanes& pack = packs[p];
    pack.min_z.fill(__builtin_inff());
    for (int lane = 0; lane < kLanes; ++lane) {
      const int index = cuts.begin(side, layer) + p * kLanes + spread.slot[lane];
      if (index >= cuts.end(side, layer)) continue;
      const Neighbour& neighbour = cuts.neighbours[side][index];
      const Extent& extent = lists.extents[neighbour.layer];
      pack.first_bin[lane] = lists.first_bin[side][index];
      pack.max_delta_iphi[lane] = to_real(neighbour.window.max_delta_iphi);
      pack.max_delta_r[lane] = neighbour.window.max_delta_r;
      pack.near_r[lane] = side == kOutward ? extent.min_r : extent.max_r;
      pack.far_r[lane] = side == kOutward ? extent.max_r : extent.min_r;
      pack.low_z[lane] = extent.min_z;
      pack.high_z[lane] = extent.max_z;
      pack.min_z[lane] = side == kOutward ? neighbour.window.min_z : -kNoLimit;
      pack.max_z[lane] = side == kOutward ? neighbour.window.max_z : kNoLimit;
      pack.min_size[lane] = side == kOutward ? neighbour.min_size : 0;
    }
  }
}

template <Side Towards>
[[gnu::noinline]] bool CandidatePacks::list(const Middles& middles, const Neighbourhood& neighbours, const Reach& reach,
                                            const AzimuthLists& lists) {
  const int windows = list_windows<Towards>(middles, neighbours, reach);
  look_up(lists.bin_start, {window_begin_.data(), windows});
  look_up(lists.bin_start, {window_end_.data(), windows});
  store(Ints(0), &window_begin_[windows]);
  store(Ints(0), &window_end_[windows]);
  Ints total = 0;
  Ints longest = 0;
  for (int i = 0; i < windows; i += kLanes) {
    const Ints length = min(load(&window_end_[i]) - load(&window_begin_[i]), Ints(Partners::kMost + 1));
    total = total + length;
    longest = max(longest, length);
  }
  candidates = sum_of(total);
  if (candidates > Partners::kMost) return false;
  cut_into_packs(windows, largest(longest));
  return true;
}

void CandidatePacks::drop_empty() {
  std::ptrdiff_t kept = 0;
  for (int i = 0, end = count; i < end; i += kLanes) {
    const Compressor compress(~lane_bits(load(&lanes[i]) == 0) & first_lanes(end - i));
    store(compress(load(&place[i])), &place[kept]);
    store(compress(load(&middle[i])), &middle[kept]);
    store(compress(load(&lanes[i])), &lanes[kept]);
    kept += compress.count();
  }
  count = static_cast<int>(kept);
}

/// Lists each window by its first bin and the bin after its last, and returns how many there are.
///
/// A window is only as wide as the longest dr that a partner can have. The pair's limit and the neighbour's extent in r
/// bound that. So does the cone, for a middle hit at (r, z) beyond the luminous region: (|z| - max_z0) dr <= r dz, with
/// dz counted away from z = 0 and bounded by the neighbour's extent. Rounding keeps the order of differences, so the
/// bounds from extents need no margin.
template <Side Towards>
PIXELTRACK_HD int CandidatePacks::list_windows(const Middles& middles, const Neighbourhood& neighbours, Reach reach) {
  const Spread& spread = kSpreads[min(neighbours.size, kLanes)];
  const Ints item = load(spread.item.data());
  const Array<NeighbourLanes> packs = neighbours.packs;
  const int step = spread.items;
  std::ptrdiff_t windows = 0;
  for (int m = 0, end = middles.count; m < end; m += step) {
    const Floats r = pick(load(&middles.r[m]), item);
    const Floats z = pick(load(&middles.z[m]), item);
    const Ints size_and_iphi = pick(load(&middles.size_and_iphi[m]), item);
    const Floats per_excess_z = 1.001F / max(abs(z) - reach.max_z0, Floats(0.F));
    const Masks looks_up = Towards == kOutward ? z > 0.F : z < 0.F;
    for (const NeighbourLanes& pack : packs) {
      const auto dr_to = [&](const auto& other_r) PIXELTRACK_LAMBDA {
        return Towards == kOutward ? load(other_r.data()) - r : r - load(other_r.data());
      };
      const Floats longest_dz = select(looks_up, load(pack.high_z.data()) - z, z - load(pack.low_z.data()));
      const Floats in_cone = rough_multiply_add(r, max(longest_dz, Floats(0.F)), reach.cone_rounding) * per_excess_z;
      const Floats longest_dr = min(min(in_cone, load(pack.max_delta_r.data())), dr_to(pack.far_r));
      Masks is_open = longest_dr >= max(dr_to(pack.near_r), Floats(0.F)) && z >= load(pack.min_z.data());
      if constexpr (Towards == kOutward) {
        is_open =
            is_open && z <= load(pack.max_z.data()) && !is_too_short(size_and_iphi >> 16, load(pack.min_size.data()));
      }
      const Compressor compress(lane_bits(is_open));
      const Floats width = min(longest_dr * reach.iphi_per_dr, load(pack.max_delta_iphi.data()));
      const auto bins = AzimuthBins::window(size_and_iphi, truncate(width));
      store(compress(bins.first + load(pack.first_bin.data())), &window_begin_[windows]);
      store(compress(bins.end + load(pack.first_bin.data())), &window_end_[windows]);
      store(compress(item + m), &window_middle_[windows]);
      windows += compress.count();
    }
  }
  return static_cast<int>(windows);
}

/// Each window gets as many lanes as the longest has packs, and the lanes that it does not need are squeezed out.
PIXELTRACK_HD void CandidatePacks::cut_into_packs(int windows, int longest) {
  const Spread& spread = kSpreads[min(max(longest - 1, 0) / kShortLanes + 1, kLanes)];
  const Ints item = load(spread.item.data());
  const Ints offset = load(spread.slot.data()) * kShortLanes;
  const int step = spread.items;
  std::ptrdiff_t packs = 0;
  for (int w = 0; w < windows; w += step) {
    Ints begin = pick(load(&window_begin_[w]), item) + offset;
    const Ints end = pick(load(&window_end_[w]), item);
    const Ints own_middle = pick(load(&window_middle_[w]), item);
    // Only a window that has a whole pack of lanes to itself can need a second round.
    for (int done = 0; done < longest; done += kLanes * kShortLanes, begin = begin + kLanes * kShortLanes) {
      const Compressor compress(lane_bits(begin < end));
      store(compress(begin), &place[packs]);
      store(compress(own_middle), &middle[packs]);
      store((Ints(2) << (min(compress(end - begin), Ints(kShortLanes)) - 1)) - 1, &lanes[packs]);
      packs += compress.count();
    }
  }
  count = static_cast<int>(packs);
}

template bool CandidatePacks::list<kInward>(const Middles&, const Neighbourhood&, const Reach&, const AzimuthLists&);
template bool CandidatePacks::list<kOutward>(const Middles&, const Neighbourhood&, const Reach&, const AzimuthLists&);

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA

#endif
