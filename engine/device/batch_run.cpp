#include "engine/device/batch_run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "engine/kernels/pipeline.h"
#include "engine/model/cold_memory.h"
#include "engine/runtime/hit_input.h"
#include "engine/runtime/limits.h"

namespace pixeltrack {
namespace {

/// The two fits share their names, as only one of them runs.
template <class Kernel>
int team_size_of(const RuntimeSettings& runtime) {
  constexpr std::size_t kPlace =
      std::find(kKernelNames.begin(), kKernelNames.end(), std::string_view(Kernel::kName)) - kKernelNames.begin();
  static_assert(kPlace < kKernelNames.size(), "list the kernel in `kKernelNames`");
  if (runtime.team_sizes[kPlace] > 0) return runtime.team_sizes[kPlace];
  return Kernel::kItems == kernels::Items::kEvents ? kMaxTeamSize : runtime.team_size;
}

/// True if the host has nothing to do to the event's tracks, such as to put rejected ones in order.
bool can_borrow(const PendingEvent& event, const DevicePrepared& prepared) {
  return event.work.lent_tracks != nullptr && !event.plan.products.rejected_tracks &&
         !prepared.host->settings.has_long_tracks() && !event.assignment.needs_tracks();
}

bool lists_all_faults(const kernels::Tally& tally) {
  return tally.fault_kinds <= kernels::Tally::kListedFaults;
}

/// Rounds up to where a slab may start, within a block that holds several.
std::size_t padded(std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;  // as of the blocks that a GPU's runtime gives
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

BatchRun::BatchRun(const DeviceContext& context, const DevicePrepared& prepared, Queue& queue,
                   std::span<PendingEvent* const> events, bool may_lend)
    : context_(context),
      prepared_(prepared),
      queue_(queue),
      events_(events),
      stopwatch_(context.stage_times, queue),
      lends_(may_lend &&
             std::ranges::all_of(events, [&](const PendingEvent* event) { return can_borrow(*event, prepared); })) {
  for (const PendingEvent* event : events) plans_.emplace_back(event->plan).has_columns = lends_;
  lay_out(plans_, layout_);
}

std::size_t BatchRun::device_bytes() const {
  return padded(layout_.input.bytes()) + padded(layout_.zeroed.bytes()) + layout_.scratch.bytes();
}

std::size_t BatchRun::pinned_bytes() const {
  return padded(layout_.input.bytes()) + padded(layout_.summary_bytes) + output_bytes_;
}

void BatchRun::run(std::vector<Block>& lent) {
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

void BatchRun::take_memory() {
  device_block_ = context_.memory.allocate(device_bytes(), queue_);
  pinned_block_ = context_.pinned.allocate(pinned_bytes(), queue_);
  zeroed_ = device_block_.get() + padded(layout_.input.bytes());
  staging_ = pinned_block_.get();
  summary_ = staging_ + padded(layout_.input.bytes());
  layout_ = {Slab(device_block_.get()), Slab(zeroed_), Slab(zeroed_ + padded(layout_.zeroed.bytes()))};
  lay_out(plans_, layout_);
  layout_.batch.constants = prepared_.constants;
}

std::byte* BatchRun::take_output_memory(std::size_t bytes) {
  std::byte* const rest = pinned_block_.get() + pinned_bytes();
  output_bytes_ = bytes;
  if (pinned_bytes() <= Allocator::size_of(pinned_block_)) return rest;
  output_block_ = context_.pinned.allocate(bytes, queue_);
  return output_block_.get();
}

void BatchRun::pack() {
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
      copier.copy({payload.bytes, payload.words * sizeof(std::int32_t)}, reinterpret_cast<std::byte*>(words + packed));
      packed += static_cast<int>(payload.words);
    }
    if (const std::optional<HitInput>& hits = events_[i]->assignment.event().hits) {
      copy_input_hits(*hits, plans_[i].beam_spot, input.mirror(layout_.events[i].hits.input.data, staging_));
    }
  }
}

void BatchRun::launch_kernels() {
  // One enormous event does not give each of its neighbours that many idle teams.
  constexpr int kMostTeamsPerEvent = 1024;
  for (int index = 0; index < kernels::Pipeline::kSize; ++index) {
    kernels::visit_kernel(index, [&]<class Kernel>(Kernel) {
      const bool has_work =
          kernels::is_needed<Kernel>(prepared_.host->settings) && kernels::is_wanted<Kernel>(layout_.batch);
      if (!has_work && !context_.launches_every_kernel) return;
      const int team_size = team_size_of<Kernel>(context_.settings.runtime);
      const int items = layout_.most_items[static_cast<int>(Kernel::kItems)];
      if (items == 0 && !context_.launches_every_kernel) return;
      const int chunk = kernels::chunk_size<Kernel>(team_size);
      queue_.launch({index, std::clamp((items + chunk - 1) / chunk, 1, kMostTeamsPerEvent), team_size, layout_.batch});
      launched_.push_back(Kernel::kName);
      lap(Kernel::kName);
    });
  }
}

template <class T>
const T* BatchRun::fetch(Slab& slab, const T* from, int count) {
  T* const to = slab.take<T>(count).data;
  if (to != nullptr && count > 0) queue_.copy_to_host(to, from, count * sizeof(T));
  return to;
}

void BatchRun::download() {
  const kernels::OutputSizes& sizes = *layout_.zeroed.mirror(layout_.batch.output_sizes, summary_);
  std::vector<bool> complete(events_.size());
  for (std::size_t i = 0; i < events_.size(); ++i) complete[i] = had_room(*events_[i], tally(i));
  // If an event must run again, that run needs the pinned block, so nothing in it can be lent.
  lends_ = lends_ && std::ranges::count(complete, false) == 0 && layout_.batch.has_columns_for(sizes.tracks);

  const Track* tracks = nullptr;
  const std::int32_t* columns = nullptr;
  const Vertex* vertices = nullptr;
  std::vector<Extras> extras(events_.size());
  const auto fetch_all = [&](Slab slab) {
    tracks = fetch(slab, layout_.batch.tracks.data, lends_ ? 0 : sizes.tracks);
    columns = fetch(slab, layout_.batch.track_columns.data, lends_ ? sizes.tracks * TrackColumns::kWordsPerTrack : 0);
    vertices = fetch(slab, layout_.batch.vertices.data, sizes.vertices);
    const std::uint32_t* const long_hits = fetch(slab, layout_.batch.long_hits.data, sizes.long_hits);
    for (std::size_t i = 0; i < events_.size(); ++i) {
      const kernels::EventView& view = layout_.events[i];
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

  for (std::size_t i = 0; i < events_.size(); ++i) {
    if (!complete[i]) continue;
    const Tally& counts = tally(i);
    std::span<const Track> rows;
    if (lends_) {
      *events_[i]->work.lent_tracks = {columns + std::ptrdiff_t{counts.first_track} * TrackColumns::kWordsPerTrack,
                                       counts.good_tracks, counts.hits_on_tracks};
    } else {
      rows = {tracks + counts.first_track, static_cast<std::size_t>(counts.good_tracks + counts.rejected_tracks)};
    }
    report(*events_[i], counts, rows, vertices + counts.first_vertex, extras[i]);
  }
  lap("unpack");
}

bool BatchRun::had_room(PendingEvent& event, const Tally& counts) const {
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

void BatchRun::report(PendingEvent& event, const Tally& counts, std::span<const Track> tracks, const Vertex* vertices,
                      Extras extras) {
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

  result.tracks.assign(tracks.begin(), tracks.end());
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

}  // namespace pixeltrack
