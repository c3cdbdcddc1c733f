#include "backends/cpu/tracking/simd/exact_search.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

ExactSearch::ExactSearch(const Context& context, const Hits& hits)
    : context_(context),
      hits_(hits),
      dr_(context.scratch.array<float>(hits.stored.size).data),
      dz_(context.scratch.array<float>(hits.stored.size).data) {
  for (Found& found : found_) {
    found = {context.scratch.array<std::int32_t>(hits.stored.size).data,
             context.scratch.array<std::int32_t>(hits.stored.size).data};
  }
}

void ExactSearch::search(int middle, const SlopeFilter& filter, Pairing& pairing) {
  const SpacePoint<float> point = hits_.stored[middle].point();
  find_partners<kOutward>(point, filter);
  if (found_[kOutward].count == 0) return;
  find_partners<kInward>(point, filter);

  const Side side_of_few = found_[kInward].count <= found_[kOutward].count ? kInward : kOutward;
  const Found& few = found_[side_of_few];
  const Found& many = found_[side_of_few == kInward ? kOutward : kInward];
  // A group's tiles are listed one after another. Sharing `many` out among several groups fills the lanes of that loop.
  constexpr int kGroups = 2 * kMaxLanes;
  std::array<std::array<std::int32_t, kGroups + 1>, 2> row;
  std::array<std::int32_t, kGroups + 1> column;
  for (int i = 0; i < few.count; i += Partners::kMost) {
    row[0].fill(0);
    row[1].fill(min(few.count - i, Partners::kMost));
    for (int j = 0; j < many.count; j += Partners::kMost) {
      const int columns = min(many.count - j, Partners::kMost);
      const int share = (columns / (kGroups * Pairing::kTileColumns) + 1) * Pairing::kTileColumns;
      for (int group = 0; group <= kGroups; ++group) column[group] = min(group * share, columns);
      pairing.pair_up({few.hit + i, nullptr, few.slopes + i, row[0].data(), row[1].data()},
                      {many.hit + j, nullptr, many.slopes + j, column.data(), column.data() + 1}, side_of_few,
                      {.count = (columns + share - 1) / share, .first_middle = middle, .middles_per_group = 0});
    }
  }
}

template <Side Towards>
void ExactSearch::find_partners(const SpacePoint<float>& middle, const SlopeFilter& filter) {
  const CutTables& cuts = context_.tables.cuts;
  const DoubletSettings settings = context_.tables.settings.doublets;
  const SpacePoint<Floats> own = {
      {0.F, 0.F, middle.at.z, middle.at.r}, middle.iphi, middle.shape_size, middle.layer, middle.module};
  Found found = {found_[Towards].hit, found_[Towards].slopes};
  for (int n = cuts.begin(Towards, middle.layer); n < cuts.end(Towards, middle.layer); ++n) {
    const Neighbour neighbour = cuts.neighbours[Towards][n];
    if (Towards == kOutward && !can_start_doublet(middle.at.z, middle.shape_size, neighbour)) continue;
    const auto scan = [&](int begin, int end) PIXELTRACK_LAMBDA {
      context_.checkpoints.pass(end - begin);
      for (int i = begin; i < end; i += kLanes) {
        const SpacePoint<Floats> other = load_records<StoredHit<Floats>>(&hits_.stored[i]).point();
        const SpacePoint<Floats>& inner = Towards == kOutward ? own : other;
        const SpacePoint<Floats>& outer = Towards == kOutward ? other : own;
        const Compressor compress(lane_bits(are_partners(inner, outer, neighbour, settings)) & first_lanes(end - i));
        store(compress(outer.at.r - inner.at.r), dr_ + found.count);
        store(compress(outer.at.z - inner.at.z), dz_ + found.count);
        store(compress(lane_numbers() + i), found.hit + found.count);
        found.count += compress.count();
      }
    };
    const int* const bin_start = &hits_.bin_start[AzimuthBins::first_key(neighbour.layer)];
    const auto bins = AzimuthBins::window(middle.iphi, neighbour.window.max_delta_iphi);
    scan(bin_start[bins.first], bin_start[min(bins.end, AzimuthBins::kCount)]);
    if (bins.end > AzimuthBins::kCount) scan(bin_start[0], bin_start[bins.end - AzimuthBins::kCount]);
  }
  for (int i = 0; i < found.count; i += kLanes) {
    const SlopeInterval<Floats> interval = filter.interval(load(dr_ + i), load(dz_ + i));
    store(pair_of(truncate(interval.low), -truncate(interval.high)), found.slopes + i);
  }
  found_[Towards] = found;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
