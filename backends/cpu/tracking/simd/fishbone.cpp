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
  bool has_crowds = false;
  for (int i = 0; i < count; i += kLanes) {
    const Bone<Floats> bone = bones.at(i);
    const Ints inner = load(bones.layer_and_module + i);
    const Ints outer_hit = load(&graph.outer_hit[i]);
    int j = i + 1;
    for (;; ++j) {
      const unsigned same_hit = lane_bits(load(&graph.outer_hit[j]) == outer_hit) & first_lanes(count - j);
      if (same_hit == 0) break;
      if (j - i == kMostUncrowdedDoublets) {
        has_crowds = true;
        break;
      }
      const Masks twins =
          are_parallel(bone, bones.at(j), settings) && may_be_twins(load(bones.layer_and_module + j), inner, settings);
      for (unsigned lanes = lane_bits(twins) & same_hit; lanes != 0; lanes &= lanes - 1) {
        const int a = i + __builtin_ctz(lanes);
        const int b = j + __builtin_ctz(lanes);
        const bool a_dies = dies_in_fishbone(bones.length2[a], hits.number[graph.inner_hit[a]], bones.length2[b],
                                             hits.number[graph.inner_hit[b]]);
        graph.dead[a_dies ? a : b] = true;
      }
    }
    context.checkpoints.pass(j - i);
  }
  if (has_crowds) kill_in_crowds(context, hits, graph);
  if (settings.kill_shortcuts) kill_shortcuts(context, hits, graph);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
