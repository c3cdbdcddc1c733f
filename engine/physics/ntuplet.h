// An n-tuplet is a chain of linked doublets, of any length. All of an event's n-tuplets share one pool of steps.
//
// A back end may keep its hits in any order. So the rules that depend on the hits' numbers in the result take a
// function `number_of`, which gives that number for a hit of the back end's.
#pragma once

#include <cstdint>

#include "engine/physics/numbers.h"

namespace pixeltrack {

/// A hit, and the doublet by which an n-tuplet reaches it.
struct alignas(8) Step {
  static constexpr std::int32_t kNoDoublet = -1;  ///< for an n-tuplet's first hit, and for its extra hits

  std::int32_t hit;
  std::int32_t doublet;
};

/// Where an n-tuplet's steps lie in the pool.
struct alignas(8) Ntuplet {
  std::int32_t first;
  std::int32_t hit_count;
};

/// A view of an n-tuplet's steps, from the inside out.
struct Path {
  const Step* steps;
  int hit_count;

  PIXELTRACK_HD int hit(int i) const { return steps[i].hit; }
  PIXELTRACK_HD int doublet_count() const { return hit_count - 1; }
  /// It joins hits i and i + 1.
  PIXELTRACK_HD int doublet(int i) const { return steps[i + 1].doublet; }
};

/// The pool has this many steps for each n-tuplet that `limits.ntuplets` allows.
inline constexpr int kStepsPerNtuplet = 5;

/// What counts towards `limits.ntuplets`: the n-tuplets, or a fifth of all their hits if that is more. So the limit
/// also bounds the memory and the time of long n-tuplets.
PIXELTRACK_HD std::int64_t ntuplets_for_limit(std::int64_t ntuplets, std::int64_t steps) {
  const std::int64_t by_steps = (steps + kStepsPerNtuplet - 1) / kStepsPerNtuplet;
  return ntuplets > by_steps ? ntuplets : by_steps;
}

/// An n-tuplet that shares a doublet with a longer one is a duplicate, and is not fitted. `most_hits` is by doublet,
/// and gives the length of the longest n-tuplet that has it, or anything up to 3 if that is a triplet.
template <class Lengths>
PIXELTRACK_HD bool is_contained(Path path, const Lengths& most_hits) {
  int longest = 0;
  for (int i = 0; i < path.doublet_count(); ++i) longest = max(longest, most_hits[path.doublet(i)]);
  return longest > path.hit_count;
}

/// An n-tuplet takes the extra hits of no more than this many doublets, which are the innermost that have one.
inline constexpr int kMostExtraHits = 2;

/// Calls `visit` with each step of an n-tuplet once its extra hits are added. `extra_hit_of` takes a doublet, and gives
/// a negative number if that has none.
template <class ExtraHitOf, class Visit>
PIXELTRACK_HD void for_each_step_with_extra_hits(Path path, ExtraHitOf extra_hit_of, Visit visit) {
  visit(path.steps[0]);
  for (int i = 1, taken = 0; i < path.hit_count; ++i) {
    if (const int extra = extra_hit_of(path.steps[i].doublet); extra >= 0 && taken++ < kMostExtraHits)
      visit(Step{extra, Step::kNoDoublet});
    visit(path.steps[i]);
  }
}

/// Bit i is set if the n-tuplet has a hit on layer i.
template <class LayerOf>
PIXELTRACK_HD std::uint64_t layer_mask(Path path, LayerOf layer_of) {
  std::uint64_t layers = 0;
  for (int i = 0; i < path.hit_count; ++i) layers |= std::uint64_t{1} << layer_of(path.hit(i));
  return layers;
}

PIXELTRACK_HD int count_layers(std::uint64_t mask) {
  int count = 0;
  for (; mask != 0; mask &= mask - 1) ++count;
  return count;
}

/// The order of tracks in a result, which is that of their lists of hits in a dictionary.
template <class NumberOf>
PIXELTRACK_HD bool comes_before(Path a, Path b, NumberOf number_of) {
  for (int i = 0; i < min(a.hit_count, b.hit_count); ++i) {
    if (a.hit(i) != b.hit(i)) return number_of(a.hit(i)) < number_of(b.hit(i));
  }
  return a.hit_count < b.hit_count;
}

/// `limits.hits` keeps the numbers of hits within this many bits.
inline constexpr int kHitNumberBits = 20;

/// The numbers of the first three hits, in one word. Where the keys of two paths differ, they sort as the paths do.
template <class NumberOf>
PIXELTRACK_HD std::int64_t sort_key(Path path, NumberOf number_of) {
  std::int64_t key = 0;
  for (int i = 0; i < 3; ++i) key = key << kHitNumberBits | number_of(path.hit(i));
  return key;
}

}  // namespace pixeltrack
