// A stand-in for the `cuda` module that runs no kernels, so that `scripts/bench --only host` measures what the host
// alone spends on an event. The host packs and unpacks as for a GPU, and gets made-up tracks, as many as an event of
// that size has. Never use it for results.
//
// $PIXELTRACK_DEVICE_MICROSECONDS is the time that the imagined device takes for each event; by default none.
//
// It also compiles with the headers of release 0.1, which is the baseline.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "engine/device/device.h"

#define PIXELTRACK_HAS_TRACK_COLUMNS __has_include("engine/model/track_columns.h")

namespace pixeltrack::no_kernels {
namespace {

using Clock = std::chrono::steady_clock;

// As in top-pair events with 50 pile-up collisions.
constexpr int kWordsPerHit = 4;
constexpr int kWordsPerTrack = 62;
constexpr int kWordsPerVertex = 2088;

constexpr int kMadeUpTracks = 1024;

/// Tracks of three and four hits, in no order that a branch predictor would learn.
const std::vector<Track>& made_up_tracks() {
  static const std::vector<Track> tracks = [] {
    std::vector<Track> rows(kMadeUpTracks);
    std::uint32_t random = 1;
    for (Track& track : rows) {
      random = random * 1664525 + 1013904223;
      track.q_over_pt = 1;
      track.hit_count = 3 + (random >> 31);
      track.fitted = true;
    }
    return rows;
  }();
  return tracks;
}

#if PIXELTRACK_HAS_TRACK_COLUMNS
/// How many hits the first `count` tracks have, if the made-up ones are repeated.
int made_up_hits(int count) {
  static const std::vector<int> hits_before = [] {
    std::vector<int> sums = {0};
    for (const Track& track : made_up_tracks()) sums.push_back(sums.back() + track.hit_count);
    return sums;
  }();
  return count / kMadeUpTracks * hits_before.back() + hits_before[count % kMadeUpTracks];
}

/// Writes as many bytes as a device would for those tracks as `TrackColumns`, and returns the place after them.
std::int32_t* write_made_up_columns(int count, std::int32_t* words) {
  const auto first = [&](int column) { return words + TrackColumns::first_word(column, count); };
  std::int32_t* const end = std::fill_n(words, TrackColumns::kWordsPerTrack * count, 0);
  const Track* const tracks = made_up_tracks().data();
  for (int i = 0; i < count; ++i) {
    const Track& track = tracks[i % kMadeUpTracks];
    first(TrackColumns::kQuality)[i] = to_wire<std::int32_t>(track.quality);
    first(TrackColumns::kHitCount)[i] = track.hit_count;
  }
  return end;
}
#endif

/// The device works on one batch at a time, whichever queue that is from.
class Timeline {
 public:
  Clock::time_point end_of_next(int events) {
    const std::lock_guard lock(mutex_);
    return busy_until_ = std::max(busy_until_, Clock::now()) + events * per_event_;
  }

 private:
  const char* setting_ = std::getenv("PIXELTRACK_DEVICE_MICROSECONDS");
  std::chrono::microseconds per_event_{setting_ != nullptr ? std::strtol(setting_, nullptr, 10) : 0};
  std::mutex mutex_;
  Clock::time_point busy_until_;
};

/// A GPU copies and clears without the host's processor, so this queue moves only the bytes that the host looks at.
class IdleQueue final : public Queue {
 public:
  explicit IdleQueue(Timeline& timeline) : timeline_(timeline) {}

  void copy_to_device(void* to, const void* from, std::size_t /*bytes*/) override {
    input_on_device_ = static_cast<std::byte*>(to);
    input_on_host_ = static_cast<const std::byte*>(from);
    has_run_ = false;
  }
  void zero(void* /*memory*/, std::size_t /*bytes*/) override {}
  void wait() override { std::this_thread::sleep_until(done_); }

  void launch(const kernels::Launch& launch) override {
    if (has_run_) return;
    has_run_ = true;
    batch_ = launch.batch;
    done_ = timeline_.end_of_next(batch_.events.size);
    events_ = reinterpret_cast<const kernels::EventView*>(
        input_on_host_ + (reinterpret_cast<std::byte*>(batch_.events.data) - input_on_device_));
    kernels::OutputSizes& sizes = *batch_.output_sizes = {};
    for (int i = 0; i < batch_.events.size; ++i) {
      const int words = events_[i].word_count();
      kernels::Tally& tally = *events_[i].tally = {};
      tally.hits = words / kWordsPerHit;
      tally.ntuplets = tally.good_tracks = words / kWordsPerTrack;
      tally.vertices = words / kWordsPerVertex;
      tally.first_track = std::exchange(sizes.tracks, sizes.tracks + tally.good_tracks);
#if PIXELTRACK_HAS_TRACK_COLUMNS
      tally.hits_on_tracks = made_up_hits(tally.good_tracks);
#endif
      tally.first_vertex = std::exchange(sizes.vertices, sizes.vertices + tally.vertices);
    }
  }

  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    if (from == batch_.output_sizes) {
      copy_summary(static_cast<std::byte*>(to), bytes);
    } else if (from == batch_.tracks.data) {
      const std::size_t run = made_up_tracks().size() * sizeof(Track);
      for (std::size_t done = 0; done < bytes; done += run) {
        std::memcpy(static_cast<std::byte*>(to) + done, made_up_tracks().data(), std::min(run, bytes - done));
      }
#if PIXELTRACK_HAS_TRACK_COLUMNS
    } else if (from == batch_.track_columns.data && batch_.track_columns.size > 0) {
      auto* next = static_cast<std::int32_t*>(to);
      for (int i = 0; i < batch_.events.size; ++i) next = write_made_up_columns(events_[i].tally->good_tracks, next);
#endif
    } else {
      std::memset(to, 0, bytes);
    }
  }

 private:
  /// The summary starts with the output's sizes. Apart from those and the tallies it is zero, so there are no faults.
  void copy_summary(std::byte* to, std::size_t bytes) const {
    const auto copy = [&](const auto* part) {
      const auto offset = reinterpret_cast<const std::byte*>(part) - reinterpret_cast<std::byte*>(batch_.output_sizes);
      std::memcpy(to + offset, part, sizeof(*part));
    };
    std::memset(to, 0, bytes);
    copy(batch_.output_sizes);
    for (int i = 0; i < batch_.events.size; ++i) copy(events_[i].tally);
  }

  Timeline& timeline_;
  std::byte* input_on_device_ = nullptr;
  const std::byte* input_on_host_ = nullptr;
  const kernels::EventView* events_ = nullptr;  ///< on the host
  bool has_run_ = false;
  kernels::Batch batch_ = {};
  Clock::time_point done_;
};

class IdleDevice final : public Device {
 public:
  std::unique_ptr<Queue> make_queue() override { return std::make_unique<IdleQueue>(timeline_); }
  void* allocate(MemoryKind /*kind*/, std::size_t bytes) override { return std::calloc(bytes, 1); }
  void free(MemoryKind /*kind*/, void* memory) override { std::free(memory); }

 private:
  Timeline timeline_;
};

class IdleRuntime final : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override { return {{"no device: the kernels are left out", true}}; }
  std::unique_ptr<Device> open(int /*index*/, const Settings& /*settings*/) override {
    return std::make_unique<IdleDevice>();
  }
};

}  // namespace
}  // namespace pixeltrack::no_kernels

PIXELTRACK_MODULE(pixeltrack::no_kernels::IdleRuntime)
