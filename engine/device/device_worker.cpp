#include "engine/device/device_worker.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "engine/device/batch_layout.h"
#include "engine/device/queue_stopwatch.h"
#include "engine/kernels/pipeline.h"
#include "engine/model/cold_memory.h"
#include "engine/runtime/hit_input.h"
#include "engine/runtime/limits.h"

namespace pixeltrack {
namespace {

using kernels::EventView;
using kernels::Tally;
using Block = Allocator::Block;

/// The two fits share their names, as only one of them runs.
template <class Kernel>
int team_size_of(const RuntimeSettings& runtime) {
  constexpr std::size_t kPlace =
      std::find(kKernelNames.begin(), kKernelNames.end(), std::string_view(Kernel::kName)) - kKernelNames.begin();
  static_assert(kPlace < kKernelNames.size(), "list the kernel in `kKernelNames`");
  if (runtime.team_sizes[kPlace] > 0) return runtime.team_sizes[kPlace];
  return Kernel::kItems == kernels::Items::kEvents ? kMaxTeamSize : runtime.team_size;
}

/// An event that has no result yet.
struct Pending {
  Work work;
  Assignment assignment = {};
  FaultCounts frame_faults = {};
  const Payloads* payloads = nullptr;  ///< in `assignment`
  EventPlan plan = {};
  bool has_run = false;
  bool done = false;
};

/// True if events that have their results tell how much memory later events will need.
bool are_ordinary(std::span<Pending* const> events) {
  // The warm-up's event has fewer, and any collision has more.
  constexpr int kFewestWords = 32;
  const auto has_collision = [](const Pending* event) {
    return event->plan.words + event->plan.input_hits >= kFewestWords;
  };
  const auto is_exception = [](const Pending* event) {
    return event->work.result->status != Status::kOk || is_outsized(event->plan);
  };
  return std::any_of(events.begin(), events.end(), has_collision) &&
         std::none_of(events.begin(), events.end(), is_exception);
}

bool lists_all_faults(const Tally& tally) {
  return tally.fault_kinds <= Tally::kListedFaults;
}

/// Rounds up to where a slab may start, within a block that holds several.
std::size_t padded(std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;  // as of the blocks that a GPU's runtime gives
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// One run of the pipeline over some events, in one block of device memory and one of pinned memory. The host waits
/// twice, both times at the end: for the counts, and then for just as much output as they name.
class BatchRun {
 public:
  /// Only measures. This and `run` throw `std::bad_alloc`.
  BatchRun(const DeviceContext& context, const DevicePrepared& prepared, Queue& queue, std::span<Pending* const> events,
           bool may_lend)
      : context_(context),
        prepared_(prepared),
        queue_(queue),
        events_(events),
        stopwatch_(context.stage_times, queue),
        may_lend_(may_lend) {
    for (const Pending* event : events) plans_.push_back(event->plan);
    lay_out(plans_, layout_);
  }

  std::size_t device_bytes() const {
    return padded(layout_.input.bytes()) + padded(layout_.zeroed.bytes()) + layout_.scratch.bytes();
  }
  /// It includes the output once that is known.
  std::size_t pinned_bytes() const {
    return padded(layout_.input.bytes()) + padded(layout_.summary_bytes) + output_bytes_;
  }

  /// Each event is then done, or has a larger plan. If the run lends tracks, it adds their memory to `lent`.
  void run(std::vector<Block>& lent) {
    lent.reserve(lent.size() + 1);
    take_memory();
    stopwatch_.start();
    pack();
    lap("pack");
    queue_.copy_to_device(device_block_.get(), staging_, layout_.input.bytes());
    queue_.zero(zeroed_, layout_.zeroed.bytes());
    lap("upload");
    try {
      launch_kernels();
      queue_.copy_to_host(summary_, zeroed_, layout_.summary_bytes);
      queue_.wait();
    } catch (const std::runtime_error& error) {
      // A kernel's fault shows only at some later call.
      if (launched_.empty()) throw;
      throw std::runtime_error(fmt::format("{}; kernels in flight: {}", error.what(), fmt::join(launched_, ", ")));
    }
    download();
    stopwatch_.stop();
    for (Block* block : {&device_block_, &pinned_block_, &output_block_}) Allocator::mark_idle(*block);
    if (lends_) lent.push_back(std::move(output_block_ ? output_block_ : pinned_block_));
  }

 private:
  /// Where an event's output, besides its tracks and vertices, lands on the host.
  struct Extras {
    const Hit* hits;
    const Pixel* pixels;
    const std::int32_t* faults;      ///< all counters, but only if the tally's list could not hold the event's faults
    const std::uint32_t* long_hits;  ///< of the whole batch
    const std::int32_t* module_hits;
  };

  void lap(std::string_view stage) { stopwatch_.lap(stage); }

  void take_memory() {
    device_block_ = context_.memory.allocate(device_bytes(), queue_);
    pinned_block_ = context_.pinned.allocate(pinned_bytes(), queue_);
    zeroed_ = device_block_.get() + padded(layout_.input.bytes());
    staging_ = pinned_block_.get();
    summary_ = staging_ + padded(layout_.input.bytes());
    layout_ = {Slab(device_block_.get()), Slab(zeroed_), Slab(zeroed_ + padded(layout_.zeroed.bytes()))};
    lay_out(plans_, layout_);
    layout_.batch.constants = prepared_.constants;
  }

  /// The rest of the pinned block if that is enough, or else another block.
  std::byte* take_output_memory(std::size_t bytes) {
    std::byte* const rest = pinned_block_.get() + pinned_bytes();
    output_bytes_ = bytes;
    if (pinned_bytes() <= Allocator::size_of(pinned_block_)) return rest;
    output_block_ = context_.pinned.allocate(bytes, queue_);
    return output_block_.get();
  }

  void pack() {
    const Slab& input = layout_.input;
    StreamingCopier copier;
    std::copy(layout_.events.begin(), layout_.events.end(), input.mirror(layout_.batch.events.data, staging_));
    for (std::size_t i = 0; i < events_.size(); ++i) {
      const kernels::PixelArrays& pixels = layout_.events[i].pixels;
      std::int32_t* const fed_start = input.mirror(pixels.fed_start.data, staging_);
      std::int32_t* const words = input.mirror(pixels.words.data, staging_);
      int packed = 0;
      for (int fed = 0; fed < kMaxFeds; ++fed) {
        const Payload& payload = events_[i]->payloads->of_fed[fed];
        fed_start[fed] = packed;
        copier.copy({payload.bytes, payload.words * sizeof(std::int32_t)},
                    reinterpret_cast<std::byte*>(words + packed));
        packed += static_cast<int>(payload.words);
      }
      if (const std::optional<HitInput>& hits = events_[i]->assignment.event().hits) {
        copy_input_hits(*hits, plans_[i].beam_spot, input.mirror(layout_.events[i].hits.input.data, staging_));
      }
    }
  }

  void launch_kernels() {
    // One enormous event does not give each of its neighbours that many idle teams.
    constexpr int kMostTeamsPerEvent = 1024;
    for (int index = 0; index < kernels::Pipeline::kSize; ++index) {
      kernels::visit_kernel(index, [&]<class Kernel>(Kernel) {
        if (!context_.launches_every_kernel && !kernels::is_needed<Kernel>(prepared_.host->settings)) return;
        const int team_size = team_size_of<Kernel>(context_.settings.runtime);
        const int items = layout_.most_items[static_cast<int>(Kernel::kItems)];
        if (items == 0 && !context_.launches_every_kernel) return;
        const int chunk = kernels::chunk_size<Kernel>(team_size);
        queue_.launch(
            {index, std::clamp((items + chunk - 1) / chunk, 1, kMostTeamsPerEvent), team_size, layout_.batch});
        launched_.push_back(Kernel::kName);
        lap(Kernel::kName);
      });
    }
  }

  const Tally& tally(std::size_t event) const { return *layout_.zeroed.mirror(layout_.events[event].tally, summary_); }

  /// Copies to the next place in `slab`, unless that only measures.
  template <class T>
  const T* fetch(Slab& slab, const T* from, int count) {
    T* const to = slab.take<T>(count).data;
    if (to != nullptr && count > 0) queue_.copy_to_host(to, from, count * sizeof(T));
    return to;
  }

  void download() {
    const kernels::OutputSizes& sizes = *layout_.zeroed.mirror(layout_.batch.output_sizes, summary_);
    const Track* tracks = nullptr;
    const Vertex* vertices = nullptr;
    std::vector<Extras> extras(events_.size());
    const auto fetch_all = [&](Slab slab) {
      tracks = fetch(slab, layout_.batch.tracks.data, sizes.tracks);
      vertices = fetch(slab, layout_.batch.vertices.data, sizes.vertices);
      const std::uint32_t* const long_hits = fetch(slab, layout_.batch.long_hits.data, sizes.long_hits);
      for (std::size_t i = 0; i < events_.size(); ++i) {
        const EventView& view = layout_.events[i];
        extras[i] = {fetch(slab, view.hits.output.data, std::min(tally(i).hits, view.hits.output.size)),
                     fetch(slab, view.pixels.output.data, view.pixels.output.size),
                     fetch(slab, view.pixels.faults.data, lists_all_faults(tally(i)) ? 0 : view.pixels.faults.size),
                     long_hits, fetch(slab, view.pixels.module_hits.data, view.pixels.module_hits.size)};
      }
      return slab.bytes();
    };
    fetch_all(Slab(take_output_memory(fetch_all(Slab()))));
    lap("download");
    queue_.wait();

    std::vector<bool> complete(events_.size());
    for (std::size_t i = 0; i < events_.size(); ++i) complete[i] = had_room(*events_[i], tally(i));
    // If an event must run again, that run needs the pinned block, so nothing in it can be lent.
    may_lend_ = may_lend_ && std::ranges::count(complete, false) == 0;
    for (std::size_t i = 0; i < events_.size(); ++i) {
      const Tally& counts = tally(i);
      if (complete[i]) {
        report(*events_[i], counts, tracks + counts.first_track, vertices + counts.first_vertex, extras[i]);
      }
    }
    lap("unpack");
  }

  /// If not, the event is refused or its plan is enlarged.
  bool had_room(Pending& event, const Tally& counts) const {
    const Limits& limits = context_.settings.limits;
    EventPlan& plan = event.plan;
    const auto fits = [&](Limit limit, std::int64_t count, int& room) {
      check_limit(limit, count, limits);
      return count <= std::exchange(room, std::max(static_cast<int>(count), room));
    };
    try {
      if (!fits(Limit::kHits, counts.hits, plan.hits)) {
        // More hits than expected bring more links and n-tuplets too, and the guess may save another run.
        const std::int64_t guess = std::int64_t{2} * plan.hits;
        plan.links = std::max(plan.links, static_cast<int>(std::min(guess, limits.links)));
        plan.ntuplets = std::max(plan.ntuplets, static_cast<int>(std::min(guess, limits.ntuplets)));
        return false;
      }
      check_limit(Limit::kHitTriples, counts.hit_triples, limits);
      check_limit(Limit::kLinkSteps, counts.link_steps, limits);
      if (fits(Limit::kLinks, counts.links, plan.links)) {
        check_limit(Limit::kFishbonePairs, counts.fishbone_pairs, limits);
        const bool complete = fits(Limit::kNtuplets, counts.ntuplets, plan.ntuplets);
        if (!complete && !prepared_.host->settings.walks_to_five_hits()) {
          // This walk stops where its room ends, so the event may need much more than it has counted.
          plan.ntuplets = static_cast<int>(std::min(2 * counts.ntuplets, limits.ntuplets));
          return false;
        }
        check_reply_of_tracks(plan.products, counts.ntuplets, event.work.max_reply_bytes);
        check_limit(Limit::kPickUpCandidates, counts.pick_up_candidates, limits);
        check_limit(Limit::kTrackPairs, counts.track_pairs, limits);
        check_limit(Limit::kVertexPairs, counts.vertex_pairs, limits);
        return complete;
      }
      // There are about as many n-tuplets as links, and the guess may save another run.
      plan.ntuplets = static_cast<int>(std::min<std::int64_t>(plan.links, limits.ntuplets));
    } catch (const TooBusy& cause) {
      refuse(*event.work.result, Status::kTooBusy, cause.what());
      event.done = true;
    }
    return false;
  }

  void report(Pending& event, const Tally& counts, const Track* tracks, const Vertex* vertices, Extras extras) {
    Result& result = *event.work.result;
    const Products& wanted = event.plan.products;
    reset(result);
    result.counts.modules = counts.modules;
    result.counts.words = event.plan.words;
    result.counts.hits = counts.hits;
    result.counts.ntuplets = static_cast<std::uint32_t>(counts.ntuplets);
    result.counts.tracks = counts.good_tracks;
    result.counts.vertices = counts.vertices;
    result.layer_hits.assign(counts.layer_hits.begin(), counts.layer_hits.begin() + event.plan.layers);
    FaultCounts faults = event.frame_faults;
    const auto add_faults = [&](int counter, int count) {
      faults[counter / kFaultTypes][counter % kFaultTypes] += count;
    };
    if (lists_all_faults(counts)) {
      for (const auto [counter, count] : std::span(counts.faults).first(counts.fault_kinds)) add_faults(counter, count);
    } else {
      for (int i = 0; i < kMaxFeds * kFaultTypes; ++i) add_faults(i, extras.faults[i]);
    }
    event.assignment.report_faults(faults, result);
    const std::span<std::uint32_t> module_hits = event.assignment.module_hits();
    std::copy_n(extras.module_hits, module_hits.size(), module_hits.begin());

    // The host still has to put rejected tracks in order, and to gather the hits of long tracks.
    if (may_lend_ && event.work.lent_tracks != nullptr && !wanted.rejected_tracks &&
        !prepared_.host->settings.has_long_tracks() && !event.assignment.needs_tracks()) {
      *event.work.lent_tracks = std::span(tracks, counts.good_tracks);
      lends_ = true;
    } else {
      result.tracks.assign(tracks, tracks + counts.good_tracks + counts.rejected_tracks);
    }
    result.vertices.assign(vertices, vertices + counts.vertices);
    const auto hits_of = [&](const Track& track) -> std::span<const std::uint32_t> {
      if (track.long_hits_end == 0) return {track.hits.data(), track.hit_count};
      return {extras.long_hits + track.long_hits_begin, extras.long_hits + track.long_hits_end};
    };
    const auto by_hits = [&](const Track& a, const Track& b) {
      return std::ranges::lexicographical_compare(hits_of(a), hits_of(b));
    };
    if (wanted.rejected_tracks) std::sort(result.tracks.begin(), result.tracks.end(), by_hits);
    for (Track& track : result.tracks) {
      if (track.long_hits_end > 0) set_hits(track, hits_of(track), result);
    }
    if (wanted.hits) result.hits.assign(extras.hits, extras.hits + counts.hits);
    if (wanted.pixels) {
      std::copy_if(extras.pixels, extras.pixels + event.plan.words, std::back_inserter(result.pixels),
                   [](const Pixel& pixel) { return pixel.charge > 0; });
      sort_pixels(result);
    }
    event.assignment.finish(result);
    event.done = true;
  }

  const DeviceContext& context_;
  const DevicePrepared& prepared_;
  Queue& queue_;
  std::span<Pending* const> events_;
  QueueStopwatch stopwatch_;
  bool may_lend_;
  bool lends_ = false;
  std::vector<EventPlan> plans_;
  BatchLayout layout_;
  std::vector<const char*> launched_;
  Block device_block_ = {nullptr, {}};  ///< the input, the zeroed arrays and the scratch arrays
  Block pinned_block_ = {nullptr, {}};  ///< the input, the summary and usually the output
  Block output_block_ = {nullptr, {}};
  std::byte* zeroed_ = nullptr;
  std::byte* staging_ = nullptr;
  std::byte* summary_ = nullptr;
  std::size_t output_bytes_ = 0;
};

class DeviceWorker : public Worker {
 public:
  explicit DeviceWorker(const DeviceContext& context) : context_(context), queue_(context.device.make_queue()) {}

  std::size_t batch_size() const override { return context_.batch_size; }
  bool copies_payloads() const override { return true; }
  void end_loans() override { lent_.clear(); }

 private:
  void run(std::span<const Work> batch) override {
    const Prepared* const chosen = batch.front().prepared != nullptr ? batch.front().prepared : context_.own;
    if (chosen == nullptr) return refuse_for_lack_of_conditions(batch);
    const auto& prepared = static_cast<const DevicePrepared&>(*chosen);
    pending_.clear();
    pending_.reserve(batch.size());
    std::vector<Pending*> events;
    for (const Work& work : batch) {
      Pending& event = pending_.emplace_back(Pending{work});
      try {
        plan(prepared, event);
        events.push_back(&event);
      } catch (const TooBusy& cause) {
        refuse(*work.result, Status::kTooBusy, cause.what());
      } catch (const InvalidEvent& cause) {
        refuse(*work.result, Status::kInvalid, cause.what());
      }
    }
    first_need_ = {};
    finish(prepared, events);
    if (!are_ordinary(events)) return;
    context_.reserved_memory.learn(first_need_.device_bytes, events.size());
    context_.reserved_pinned.learn(first_need_.pinned_bytes, events.size());
  }

  /// Checks the event's input, and decides how much room it gets at first. Throws `InvalidEvent` and `TooBusy`.
  void plan(const DevicePrepared& prepared, Pending& pending) const {
    const Settings& settings = context_.settings;
    pending.assignment.begin(*prepared.host, *pending.work.event, pending.work.census);
    const Event& event = pending.assignment.event();
    pending.payloads = &pending.assignment.take_payloads(pending.frame_faults);
    const int input_hits = event.hits ? static_cast<int>(event.hits->module.size()) : 0;
    pending.plan = plan_event(static_cast<int>(pending.payloads->words), input_hits, settings.limits,
                              settings.checks.capacity_scale);
    pending.plan.layers = prepared.host->detector.layer_count();
    pending.plan.method = &prepared.host->settings;
    pending.plan.products = event.products;
    pending.plan.counts_module_hits = !pending.assignment.module_hits().empty();
    pending.plan.beam_spot = pending.assignment.beam_spot();
  }

  static void drop_cancelled(std::vector<Pending*>& events) {
    std::erase_if(events, [](const Pending* event) {
      const bool cancelled = event->work.is_cancelled();
      if (cancelled) refuse_as_cancelled(*event->work.result);
      return cancelled;
    });
  }

  /// Runs the events until each has its result: again if it needs more room, and in halves if they do not fit.
  void finish(const DevicePrepared& prepared, std::vector<Pending*> events) {
    for (drop_cancelled(events); !events.empty(); drop_cancelled(events)) {
      if (!run_if_they_fit(prepared, events)) {
        if (events.size() == 1) return refuse(*events[0]->work.result, Status::kFailed, "out of memory");
        const auto middle = events.begin() + static_cast<std::ptrdiff_t>(events.size() / 2);
        finish(prepared, {events.begin(), middle});
        return finish(prepared, {middle, events.end()});
      }
      std::erase_if(events, [](const Pending* event) { return event->done; });
    }
  }

  /// Only a single event may take more than the block that is reserved for a stream.
  bool run_if_they_fit(const DevicePrepared& prepared, std::span<Pending* const> events) {
    try {
      // Only the last run of a batch lends tracks, so that a stream never needs two pinned blocks at once.
      const auto unfinished = std::ranges::count(pending_, false, &Pending::done);
      BatchRun batch(context_, prepared, *queue_, events, std::cmp_equal(unfinished, events.size()));
      if (events.size() > 1 && context_.reserved_memory.is_too_small_for(batch.device_bytes())) return false;
      batch.run(lent_);
      if (!events[0]->has_run) {
        first_need_.device_bytes += batch.device_bytes();
        first_need_.pinned_bytes += batch.pinned_bytes();
      }
    } catch (const std::bad_alloc&) {
      return false;
    }
    for (Pending* event : events) event->has_run = true;
    return true;
  }

  const DeviceContext& context_;
  std::unique_ptr<Queue> queue_;
  std::vector<Pending> pending_;
  std::vector<Block> lent_;  ///< the pinned memory of tracks that are lent
  /// Of the batch's events when they first ran. What a few of them needed later is no guide to the next batch.
  struct {
    std::size_t device_bytes;
    std::size_t pinned_bytes;
  } first_need_ = {};
};

}  // namespace

std::unique_ptr<Worker> make_device_worker(const DeviceContext& context) {
  return std::make_unique<DeviceWorker>(context);
}

}  // namespace pixeltrack
