// The three kinds of kernel.
//
// A kernel with `run` does one item of an event on one thread. A kernel with `run_chunk` does a range of items with a
// whole team, which can share scratch memory. Both have `count`, the number of items in an event. A kernel with
// `run_team` does a whole event with one team.
#pragma once

#include "engine/kernels/batch.h"

namespace pixeltrack::kernels {

struct ForEachEvent {
  static constexpr Items kItems = Items::kEvents;
};

struct ForEachWord {
  static constexpr Items kItems = Items::kWords;
  static PIXELTRACK_HD int count(const EventView& event) { return event.word_count(); }
};

struct ForEachHit {
  static constexpr Items kItems = Items::kHits;
  static PIXELTRACK_HD int count(const EventView& event) { return event.hit_count(); }
};

struct ForEachLink {
  static constexpr Items kItems = Items::kLinks;
  static PIXELTRACK_HD int count(const EventView& event) { return event.link_count(); }
};

struct ForEachLinkEnd {
  static constexpr Items kItems = Items::kLinks;
  static PIXELTRACK_HD int count(const EventView& event) { return 2 * event.link_count(); }
};

struct ForEachNtuplet {
  static constexpr Items kItems = Items::kNtuplets;
  static PIXELTRACK_HD int count(const EventView& event) { return event.ntuplet_count(); }
};

/// How many items a team takes at a time: one for each thread, unless the kernel has a `kChunk`.
template <class Kernel>
PIXELTRACK_HD int chunk_size(int team_size) {
  if constexpr (requires { Kernel::kChunk; }) {
    return Kernel::kChunk;
  } else {
    return team_size;
  }
}

}  // namespace pixeltrack::kernels
