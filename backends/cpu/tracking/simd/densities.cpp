// The first steps of finding vertices, with one track in each lane: each track's density, and its nearest denser track.
//
// Tracks are in order of z. So each pack is compared with the pack that starts one place away, then two places away,
// and so on, until no lane has a track in reach any more.
#include "backends/cpu/tracking/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// A column with two packs to spare at either end, in which every byte is `byte`.
template <class T>
T* padded_column(Arena& arena, int count, int byte) {
  return arena.filled<T>(count + 3 * kMaxLanes, byte).data + 2 * kMaxLanes;
}

/// The tracks as columns. Beyond both ends z is not a number, which is out of every track's reach.
struct TrackColumns {
  TrackColumns(Arena& arena, Array<VertexTrack> tracks)
      : z(padded_column<float>(arena, tracks.size, 0xFF)), variance(padded_column<float>(arena, tracks.size, 0)) {
    for (int i = 0; i < tracks.size; ++i) {
      z[i] = tracks[i].z;
      variance[i] = tracks[i].variance;
    }
  }

  float* z;
  float* variance;
};

}  // namespace

void count_neighbours(const Context& context, Array<VertexTrack> tracks, std::int32_t* density) {
  const Arena::Scope scope(context.scratch);
  const VertexSettings settings = context.tables.settings.vertices;
  const Closeness closeness = neighbourhood(settings);
  const TrackColumns all(context.scratch, tracks);
  for (int i = 0; i < tracks.size; i += kLanes) {
    context.checkpoints.pass(tracks.size);
    const Floats z = load(all.z + i);
    const Floats variance = load(all.variance + i);
    Ints neighbours = 0;
    PIXELTRACK_UNROLL
    for (const int step : {-1, 1}) {
      for (int j = i + step;; j += step) {
        const Floats distance = abs(load(all.z + j) - z);
        const Masks in_reach = closeness.reaches(distance);
        if (lane_bits(in_reach) == 0) break;
        neighbours =
            neighbours + one_if<Ints>(in_reach && closeness.accepts(distance, variance, load(all.variance + j)));
      }
    }
    store(density_of(neighbours, variance, settings), density + i);
  }
}

void find_denser_tracks(const Context& context, Array<VertexTrack> tracks, const std::int32_t* densities, int* parent) {
  const Arena::Scope scope(context.scratch);
  const Closeness closeness = neighbourhood(context.tables.settings.vertices);
  const TrackColumns all(context.scratch, tracks);
  std::int32_t* const density = padded_column<std::int32_t>(context.scratch, tracks.size, 0);
  std::copy_n(densities, tracks.size, density);
  for (int i = 0; i < tracks.size; i += kLanes) {
    context.checkpoints.pass(tracks.size);
    const Floats z = load(all.z + i);
    const Floats variance = load(all.variance + i);
    Ints found = i;
    Floats nearest = __FLT_MAX__;
    PIXELTRACK_UNROLL
    for (const int step : {-1, 1}) {
      for (int j = i + step;; j += step) {
        const Floats distance = abs(load(all.z + j) - z);
        // At equal distance the earlier track wins, as in `find_nearest`.
        const Masks in_reach = closeness.reaches(distance) && (step > 0 ? distance < nearest : distance <= nearest);
        if (lane_bits(in_reach) == 0) break;
        const Masks takes = in_reach && is_denser(load(density + j), load(all.z + j), load(density + i), z) &&
                            closeness.accepts(distance, variance, load(all.variance + j));
        found = select(takes, Ints(j), found);
        nearest = select(takes, distance, nearest);
      }
    }
    store(found + lane_numbers(), parent + i);
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
