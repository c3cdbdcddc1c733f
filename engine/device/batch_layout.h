// Where a batch's arrays lie in device memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/kernels/batch.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

/// Cuts arrays from one block. Without a block it only measures.
class Slab {
 public:
  explicit Slab(std::byte* base = nullptr) : base_(base) {}

  template <class T>
  kernels::Span<T> take(int count) {
    constexpr std::size_t kAlignment = 128;  // a GPU's cache line
    const std::size_t start = (bytes_ + kAlignment - 1) / kAlignment * kAlignment;
    bytes_ = start + count * sizeof(T);
    return {base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + start), count};
  }

  std::size_t bytes() const { return bytes_; }

  /// The same place in another block, such as the pinned copy of this one.
  template <class T>
  T* mirror(const T* here, std::byte* other_base) const {
    return reinterpret_cast<T*>(other_base + (reinterpret_cast<const std::byte*>(here) - base_));
  }

 private:
  std::byte* base_;
  std::size_t bytes_ = 0;
};

/// The room that one event gets.
struct EventPlan {
  int words = 0;
  int input_hits = 0;  ///< of an event that came as hits, and then it has no words
  int layers = 0;
  int hits = 0;
  int links = 0;
  int ntuplets = 0;
  Products products = {};
  BeamSpot beam_spot = {};
  const MethodSettings* method = nullptr;  ///< decides which arrays it needs; null for the default settings
  bool counts_module_hits = false;
  bool has_columns = false;  ///< see `Batch::track_columns`; the same for all events of a batch
};

/// Enough for nearly every collision of this size, and never more than the limits allow.
EventPlan plan_event(int words, int input_hits, const Limits& limits, float scale);

/// True if it has more room than any collision needs.
bool is_outsized(const EventPlan& plan);

struct BatchLayout {
  Slab input;    ///< is copied to the device
  Slab zeroed;   ///< starts with the `summary_bytes` that come back first
  Slab scratch;  ///< starts with anything
  std::size_t summary_bytes = 0;

  kernels::Batch batch = {};
  std::vector<kernels::EventView> events = {};  ///< what `batch.events` is to hold
  /// By `kernels::Items`: the most that any event is likely to have, and 0 only if none can have any.
  std::array<int, kernels::kKindsOfItems> most_items = {};
};

/// Lays the events out in the layout's three slabs. Throws `std::bad_alloc` if they are too many to index.
void lay_out(std::span<const EventPlan> plans, BatchLayout& layout);

}  // namespace pixeltrack
