// The fishbone: it takes the graph, and of two parallel doublets that share their outer hit it marks the longer as
// dead.
//
// Doublets that share their outer hit lie side by side in the graph. So each pack of doublets is compared with the pack
// that starts one place later, then two places later, and so on, until no lane meets its own outer hit any more. At a
// crowded hit that would take too long, so its doublets are left to `kill_in_crowds`.
#include "backends/cpu/tracking/simd/stages.h"

#include "engine/physics/link_cuts.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

struct BoneColumns {
  BoneColumns(Arena& arena, int count)
      : x(arena.array<float>(count).data),
        y(arena.array<float>(count).data),
        z(arena.array<float>(count).data),
        length2(arena.array<float>(count).data),
        layer_and_module(arena.array<std::int32_t>(count).data) {}

  PIXELTRACK_HD Bone<Floats> at(int i) const { return {load(x + i), load(y + i), load(z + i), load(length2 + i)}; }

  float* x;
  float* y;
  float* z;
  float* length2;
  std::int32_t* layer_and_module;  ///< of the inner hit
};

/// Collects the pairs of parallel doublets, since a branch for each in the loop that finds them could not be predicted.
class Twins {
 public:
  /// How many following doublets one word covers. A whole number of words reaches the last doublet of an uncrowded hit.
  static constexpr int kWidth = 21;
  static_assert((kMostUncrowdedDoublets - 1) % kWidth == 0);

  Twins(const Hits& hits, const Graph& graph, const float* length2) : hits_(hits), graph_(graph), length2_(length2) {}

  /// Bit k of `found` says that the lane's doublet in the pack at `first` has a twin in the pack at `other + k`.
  PIXELTRACK_HD void add(int first, int other, Ints found) {
    count_ =
        pairs_.put(count_, {lane_numbers() + first, lane_numbers() + other, found}, Compressor(lane_bits(found > 0)));
    if (count_ >= kBatch) kill();
  }

  [[gnu::noinline]] void kill() {
    const float* const length2 = length2_;
    bool* const dead = graph_.dead.data;
    for (int i = 0, count = std::exchange(count_, 0); i < count; ++i) {
      const int a = pairs_.column[0][i];
      unsigned found = pairs_.column[2][i];
      do {
        const int b = pairs_.column[1][i] + __builtin_ctz(found);
        // The hits' numbers are far away in memory, and matter only at equal length.
        const bool a_dies =
            length2[a] == length2[b] ? dies_at_equal_length(a, b) : dies_in_fishbone(length2[a], 0, length2[b], 0);
        dead[b + ((a - b) & -static_cast<int>(a_dies))] = true;  // a or b, without a branch
      } while ((found &= found - 1) != 0);
    }
  }

 private:
  [[gnu::cold]] bool dies_at_equal_length(int a, int b) const {
    return dies_in_fishbone(0, hits_.number[graph_.inner_hit[a]], 0, hits_.number[graph_.inner_hit[b]]);
  }

  const Hits& hits_;
  const Graph& graph_;
  const float* length2_;
  int count_ = 0;
  Table<3> pairs_;
};

}  // namespace

void kill_fishbones(const Context& context, const Hits& hits, const Graph& graph) {
  const Arena::Scope scope(context.scratch);
  const int count = graph.dead.size;
  PIXELTRACK_ASSERT(std::is_sorted(graph.outer_hit.begin(), graph.outer_hit.end()));
  const BoneColumns bones(context.scratch, count);
  pad_indices(graph.inner_hit.data, count);
  pad_indices(graph.outer_hit.data, count);
  for (int i = 0; i < count; i += kLanes) {
    const auto inner = gather<StoredHit<Floats>>(hits.stored.data, &graph.inner_hit[i]);
    const Bone<Floats> bone = make_bone(inner.at, gather<Position<Floats>>(hits.stored.data, &graph.outer_hit[i]));
    store(bone.x, bones.x + i);
    store(bone.y, bones.y + i);
    store(bone.z, bones.z + i);
    store(bone.length2, bones.length2 + i);
    store(inner.layer_and_module, bones.layer_and_module + i);
  }

  const LinkSettings settings = context.tables.settings.links;
  const std::int32_t* const outer_hits = graph.outer_hit.data;
  store(Ints(-1), graph.outer_hit.end());
  Twins twins(hits, graph, bones.length2);
  bool has_crowds = false;
  for (int i = 0; i < count; i += kLanes) {
    const Bone<Floats> bone = bones.at(i);
    const Ints inner = load(bones.layer_and_module + i);
    const Ints outer_hit =
        select(lane_numbers() < count - i, load(outer_hits + i), Ints(-2));  // spare lanes match none
    // Compares the pack with those from `first` on, and returns true if there are more to compare.
    const auto compare_from = [&](int first) PIXELTRACK_LAMBDA {
      Ints found = 0;
      Ints bit = 1;
      int j = first;
      for (; j < first + Twins::kWidth; ++j, bit = bit + bit) {
        const Masks same_hit = load(outer_hits + j) == outer_hit;
        if (lane_bits(same_hit) == 0) break;
        found = found | zero_unless(same_hit && are_parallel(bone, bones.at(j), settings) &&
                                        may_be_twins(load(bones.layer_and_module + j), inner, settings),
                                    bit);
      }
      twins.add(i, first, found);
      return j == first + Twins::kWidth;
    };
    int first = i + 1;
    while (first < i + kMostUncrowdedDoublets && compare_from(first)) first += Twins::kWidth;
    if (first == i + kMostUncrowdedDoublets) has_crowds |= lane_bits(load(outer_hits + first) == outer_hit) != 0;
    context.checkpoints.pass(first - i);
  }
  twins.kill();
  if (has_crowds) kill_in_crowds(context, hits, graph);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
