#include "engine/device/device_worker.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string_view>
#include <utility>

#include "engine/device/batch_layout.h"
#include "engine/kernels/pipeline.h"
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
  FaultCounts frame_faults = {};
  Payloads payloads = {};
  EventPlan plan = {};
  bool done = false;
};

/// One run of the pipeline over some events. The host waits twice, both times at the end: for the counts, and then
/// for just as much output as they name.
class BatchRun {
 public:
  /// Throws `std::bad_alloc`.
  BatchRun(const DeviceContext& context, const DevicePrepared& prepared, Queue& queue, std::span<Pending* const> events)
      : context_(context), prepared_(prepared), queue_(queue), events_(events), stopwatch_(context.stage_times) {
    std::vector<EventPlan> plans;
    for (const Pending* event : events) plans.push_back(event->plan);
    lay_out(plans, layout_);
    input_ = context.memory.allocate(layout_.input.bytes(), queue);
    zeroed_ = context.memory.allocate(layout_.zeroed.bytes(), queue);
    scratch_ = context.memory.allocate(layout_.scratch.bytes(), queue);
    staging_ = context.pinned.allocate(layout_.input.bytes(), queue);
    summary_ = context.pinned.allocate(layout_.summary_bytes, queue);
    layout_ = {Slab(input_.get()), Slab(zeroed_.get()), Slab(scratch_.get())};
    lay_out(plans, layout_);
    layout_.batch.constants = prepared.constants;
  }

  /// Each event is then done, or has a larger plan.
  void run() {
    pack();
    lap("pack");
    queue_.copy_to_device(input_.get(), staging_.get(), layout_.input.bytes());
    queue_.zero(zeroed_.get(), layout_.zeroed.bytes());
    lap("upload");
    launch_kernels();
    queue_.copy_to_host(summary_.get(), zeroed_.get(), layout_.summary_bytes);
    queue_.wait();
    download();
    const auto is_ordinary = [](const Pending* event) {
      return event->done && event->work.result->status == Status::kOk && !is_outsized(event->plan);
    };
    if (std::all_of(events_.begin(), events_.end(), is_ordinary)) return;
    for (Block* block : {&input_, &zeroed_, &scratch_, &staging_, &output_}) Allocator::keep_out_of_cache(*block);
  }

 private:
  /// Where an event's optional output lands on the host.
  struct Extras {
    const Hit* hits;
    const Pixel* pixels;
  };

  void lap(std::string_view stage) {
    if (stopwatch_.running()) queue_.wait();
    stopwatch_.lap(stage);
  }

  void pack() {
    const Slab& input = layout_.input;
    std::copy(layout_.events.begin(), layout_.events.end(), input.mirror(layout_.batch.events.data, staging_.get()));
    for (std::size_t i = 0; i < events_.size(); ++i) {
      const kernels::PixelArrays& pixels = layout_.events[i].pixels;
      std::int32_t* const fed_start = input.mirror(pixels.fed_start.data, staging_.get());
      std::int32_t* const words = input.mirror(pixels.words.data, staging_.get());
      int packed = 0;
      for (int fed = 0; fed < kMaxFeds; ++fed) {
        const Payload& payload = events_[i]->payloads.of_fed[fed];
        fed_start[fed] = packed;
        if (payload.words > 0) std::memcpy(words + packed, payload.bytes, payload.words * sizeof(std::int32_t));
        packed += static_cast<int>(payload.words);
      }
    }
  }

  void launch_kernels() {
    // One enormous event does not give each of its neighbours that many idle teams.
    constexpr int kMostTeamsPerEvent = 1024;
    for (int index = 0; index < kernels::Pipeline::kSize; ++index) {
      kernels::visit_kernel(index, [&]<class Kernel>(Kernel) {
        if (!context_.launches_every_kernel && !kernels::is_needed<Kernel>(prepared_.settings)) return;
        const int team_size = team_size_of<Kernel>(context_.settings.runtime);
        const int items = layout_.most_items[static_cast<int>(Kernel::kItems)];
        if (items == 0) return;
        queue_.launch(
            {index, std::min((items + team_size - 1) / team_size, kMostTeamsPerEvent), team_size, layout_.batch});
        lap(Kernel::kName);
      });
    }
  }

  const Tally& tally(std::size_t event) const {
    return *layout_.zeroed.mirror(layout_.events[event].tally, summary_.get());
  }

  /// Copies to the next place in `slab`, unless that only measures.
  template <class T>
  const T* fetch(Slab& slab, const T* from, int count) {
    T* const to = slab.take<T>(count).data;
    if (to != nullptr && count > 0) queue_.copy_to_host(to, from, count * sizeof(T));
    return to;
  }

  void download() {
    const kernels::OutputSizes& sizes = *layout_.zeroed.mirror(layout_.batch.output_sizes, summary_.get());
    const Track* tracks = nullptr;
    const Vertex* vertices = nullptr;
    std::vector<Extras> extras(events_.size());
    const auto fetch_all = [&](Slab slab) {
      tracks = fetch(slab, layout_.batch.tracks.data, sizes.tracks);
      vertices = fetch(slab, layout_.batch.vertices.data, sizes.vertices);
      for (std::size_t i = 0; i < events_.size(); ++i) {
        const EventView& view = layout_.events[i];
        extras[i] = {fetch(slab, view.hits.output.data, std::min(tally(i).hits, view.hits.output.size)),
                     fetch(slab, view.pixels.output.data, view.pixels.output.size)};
      }
      return slab.bytes();
    };
    output_ = context_.pinned.allocate(fetch_all(Slab()), queue_);
    fetch_all(Slab(output_.get()));
    queue_.wait();
    lap("download");

    for (std::size_t i = 0; i < events_.size(); ++i) {
      const Tally& counts = tally(i);
      if (had_room(*events_[i], counts)) {
        report(*events_[i], counts, tracks + counts.first_track, vertices + counts.first_vertex, extras[i]);
      }
    }
    lap("unpack");
  }

  /// If not, the event is refused or its plan is enlarged.
  bool had_room(Pending& event, const Tally& counts) const {
    const Limits& limits = context_.settings.limits;
    EventPlan& plan = event.plan;
    const auto fits = [&](Limit limit, int count, int& room) {
      check_limit(limit, count, limits);
      return count <= std::exchange(room, std::max(count, room));
    };
    try {
      if (!fits(Limit::kHits, counts.hits, plan.hits)) return false;
      if (counts.too_many_hit_triples != 0) throw TooBusy(too_busy_message(Limit::kHitTriples, limits));
      if (fits(Limit::kLinks, counts.links, plan.links)) return fits(Limit::kNtuplets, counts.ntuplets, plan.ntuplets);
      // There are about as many n-tuplets as links, and the guess may save another run.
      plan.ntuplets = static_cast<int>(std::min<std::int64_t>(plan.links, limits.ntuplets));
    } catch (const TooBusy& cause) {
      refuse(*event.work.result, Status::kTooBusy, cause.what());
      event.done = true;
    }
    return false;
  }

  static void report(Pending& event, const Tally& counts, const Track* tracks, const Vertex* vertices, Extras extras) {
    Result& result = *event.work.result;
    const Products& wanted = event.plan.products;
    reset(result);
    result.counts.modules = counts.modules;
    result.counts.words = event.plan.words;
    result.counts.hits = counts.hits;
    result.counts.ntuplets = counts.ntuplets;
    result.counts.tracks = counts.good_tracks;
    result.counts.vertices = counts.vertices;
    FaultCounts faults = event.frame_faults;
    for (int i = 0; i < kMaxFeds * kFaultTypes; ++i) faults[i / kFaultTypes][i % kFaultTypes] += counts.faults[i];
    report_faults(faults, result);

    result.tracks.assign(tracks, tracks + counts.good_tracks + counts.rejected_tracks);
    result.vertices.assign(vertices, vertices + counts.vertices);
    // No n-tuplet begins with all the hits of another, so what follows the last hit decides nothing.
    const auto by_hits = [](const Track& a, const Track& b) { return a.hits < b.hits; };
    if (wanted.rejected_tracks) std::sort(result.tracks.begin(), result.tracks.end(), by_hits);
    if (wanted.hits) result.hits.assign(extras.hits, extras.hits + counts.hits);
    if (wanted.pixels) {
      std::copy_if(extras.pixels, extras.pixels + event.plan.words, std::back_inserter(result.pixels),
                   [](const Pixel& pixel) { return pixel.charge > 0; });
      sort_pixels(result);
    }
    event.done = true;
  }

  const DeviceContext& context_;
  const DevicePrepared& prepared_;
  Queue& queue_;
  std::span<Pending* const> events_;
  Stopwatch stopwatch_;
  BatchLayout layout_;
  Block input_ = {nullptr, {}};
  Block zeroed_ = {nullptr, {}};
  Block scratch_ = {nullptr, {}};
  Block staging_ = {nullptr, {}};
  Block summary_ = {nullptr, {}};
  Block output_ = {nullptr, {}};
};

class DeviceWorker : public Worker {
 public:
  explicit DeviceWorker(const DeviceContext& context) : context_(context), queue_(context.device.make_queue()) {}

  std::size_t batch_size() const override { return context_.batch_size; }

 private:
  void run(std::span<const Work> batch) override {
    const Prepared* const chosen = batch.front().prepared != nullptr ? batch.front().prepared : context_.own;
    if (chosen == nullptr) return refuse_for_lack_of_conditions(batch);
    const auto& prepared = static_cast<const DevicePrepared&>(*chosen);
    const Settings& settings = context_.settings;
    pending_.clear();
    pending_.reserve(batch.size());
    std::vector<Pending*> events;
    for (const Work& work : batch) {
      Pending& event = pending_.emplace_back(Pending{work});
      event.payloads = find_payloads(work.event->fragments, prepared.feds, event.frame_faults);
      if (event.payloads.words > settings.limits.words) {
        refuse(*work.result, Status::kTooBusy, too_busy_message(Limit::kWords, settings.limits));
        continue;
      }
      event.plan = plan_event(static_cast<int>(event.payloads.words), settings.limits, settings.checks.capacity_scale);
      event.plan.products = work.event->products;
      event.plan.beam_spot = work.event->beam_spot.value_or(prepared.beam_spot);
      events.push_back(&event);
    }
    finish(prepared, events);
  }

  /// Runs the events until each has its result: again if it needs more room, and in halves if memory runs out.
  void finish(const DevicePrepared& prepared, std::vector<Pending*> events) {
    while (!events.empty()) {
      try {
        BatchRun(context_, prepared, *queue_, events).run();
      } catch (const std::bad_alloc&) {
        const auto middle = events.begin() + static_cast<std::ptrdiff_t>(events.size() / 2);
        if (events.size() == 1) return refuse(*events[0]->work.result, Status::kFailed, "out of memory");
        finish(prepared, {events.begin(), middle});
        return finish(prepared, {middle, events.end()});
      }
      std::erase_if(events, [](const Pending* event) { return event->done; });
    }
  }

  const DeviceContext& context_;
  std::unique_ptr<Queue> queue_;
  std::vector<Pending> pending_;
};

}  // namespace

std::unique_ptr<Worker> make_device_worker(const DeviceContext& context) {
  return std::make_unique<DeviceWorker>(context);
}

}  // namespace pixeltrack
