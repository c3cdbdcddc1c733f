#include "engine/monitor/monitor.h"

#include <algorithm>
#include <utility>

namespace pixeltrack {
namespace {

std::uint32_t key_of(const FedError& error) {
  return error.fed << 16 | error.link << 8 | error.cms_type;
}

std::array<std::uint32_t, 3> parts_of(std::uint32_t key) {
  return {key >> 16, key >> 8 & 0xFF, key & 0xFF};
}

/// Both lists are sorted by key. The same links are disabled in every event, so the next sum is usually the right one.
void add_errors(std::span<const FedError> errors, std::vector<std::pair<std::uint32_t, std::uint64_t>>& sums) {
  const auto known = std::ssize(sums);
  std::ptrdiff_t next = 0;
  for (const FedError& error : errors) {
    const std::uint32_t key = key_of(error);
    if (next < known && sums[next].first < key)
      next =
          std::lower_bound(sums.begin() + next, sums.begin() + known, std::pair(key, std::uint64_t{0})) - sums.begin();
    if (next < known && sums[next].first == key) {
      sums[next++].second += error.count;
    } else {
      sums.emplace_back(key, error.count);
    }
  }
  std::inplace_merge(sums.begin(), sums.begin() + known, sums.end());
}

template <class Counts, class Sums>
void add_each(const Counts& counts, Sums& sums) {
  const std::size_t size = std::min(counts.size(), sums.size());
  for (std::size_t i = 0; i < size; ++i) sums[i] += counts[i];
}

}  // namespace

void Monitor::expect(std::span<const Layout> layouts) {
  const auto with_readout = std::ranges::find_if(layouts, [](const Layout& layout) { return !layout->feds.empty(); });
  const Layout& watched = with_readout != layouts.end() ? *with_readout : layouts.front();
  const std::lock_guard lock(mutex_);
  if (!layout_ || layout_->name != watched->name || layout_->layers != watched->layers) {
    lumisections_.clear();
    totals_.layer_hits.assign(watched->layers, 0);
  }
  layout_ = watched;
  for (const Layout& layout : layouts) totals_.feds.insert(layout->feds.begin(), layout->feds.end());
}

void Monitor::record(const Seen& event, Clock::time_point now) {
  std::unique_lock lock(mutex_);
  if (event.layout != layout_) {
    if (!layout_ || event.layout->name != layout_->name) return;
    layout_ = event.layout;
  }
  Lumisection& lumisection = lumisection_at(event.time, now);
  count(event, lumisection);
  assumed_ = event.result.beam_spot;
  last_event_ = now;
  const bool wants_more = lumisection.module_events < kModuleEvents;
  if (wants_more != wants_module_hits()) wants_module_hits_.store(wants_more, std::memory_order_relaxed);
  const std::size_t tracks = event.result.tracks.size() + event.lent_tracks.count;
  if (tracks == 0 || !lumisection.wants_samples()) return;
  lumisection.tracks_read += tracks;

  // Reading the tracks takes longer than all the rest, so other threads may go on meanwhile.
  lock.unlock();
  const std::vector<Track> lent = event.lent_tracks.rows();
  auto sample = std::make_shared<const BeamSample>(lent.empty() ? event.result.tracks : lent, event.result.vertices,
                                                   event.result.beam_spot);
  if (sample->tracks.empty()) return;
  lock.lock();
  Lumisection& found_again = lumisection_at(event.time, now);
  found_again.beam_tracks += sample->tracks.size();
  found_again.samples.push_back(std::move(sample));
}

Monitor::Lumisection& Monitor::lumisection_at(RunTime time, Clock::time_point now) {
  // Around the start of a lumisection, events of the one before still come.
  for (Lumisection& known : lumisections_) {
    if (known.time == time && now - known.begun < kLumisectionTime) return known;
  }
  if (lumisections_.size() == kRecentLumisections) lumisections_.pop_front();
  return lumisections_.emplace_back(Lumisection{time, now});
}

void Monitor::count(const Seen& event, Lumisection& lumisection) {
  const Result& result = event.result;
  ++lumisection.events;
  add_each(event.census.fed_words, lumisection.words);
  add_each(event.census.fed_words, totals_.words);
  add_each(result.layer_hits, lumisection.layer_hits);
  add_each(result.layer_hits, totals_.layer_hits);
  for (const std::uint32_t fed : result.silent_feds) {
    ++lumisection.silent_events[fed - kFirstFed];
    ++totals_.silent_events[fed - kFirstFed];
  }
  for (const Fault& fault : result.faults)
    totals_.faults[fault.fed - kFirstFed][static_cast<int>(fault.type)] += fault.count;
  for (const FedError& error : result.fed_errors) {
    totals_.errors[error.cms_type] += error.count;
    if (error.cms_type == cms_error::kDisabledLink) {
      totals_.disabled_links[error.fed - kFirstFed] += error.count;
      totals_.faults[error.fed - kFirstFed][static_cast<int>(FaultType::kErrorWord)] -= error.count;
    }
  }
  add_errors(result.fed_errors, lumisection.errors);
  if (event.census.module_hits.empty()) return;
  ++lumisection.module_events;
  add_each(event.census.module_hits, lumisection.module_hits);
}

/// Those of the newest run that are among its last by number. The beam and the detector may differ between runs.
std::vector<const Monitor::Lumisection*> Monitor::recent_lumisections() const {
  std::vector<const Lumisection*> recent;
  std::uint32_t last = 0;
  for (const Lumisection& lumisection : lumisections_) {
    if (lumisection.time.run != lumisections_.back().time.run) continue;
    recent.push_back(&lumisection);
    last = std::max(last, lumisection.time.lumisection);
  }
  std::erase_if(recent, [&](const Lumisection* one) { return last - one->time.lumisection >= kRecentLumisections; });
  return recent;
}

Monitor::Window Monitor::window_of(std::span<const Lumisection* const> lumisections, Clock::time_point now) const {
  if (lumisections.empty()) return {};
  Window window = {.run = lumisections.front()->time.run,
                   .first_lumisection = UINT32_MAX,
                   .since_last_event = std::max(now, last_event_) - last_event_};
  for (const Lumisection* lumisection : lumisections) {
    window.first_lumisection = std::min(window.first_lumisection, lumisection->time.lumisection);
    window.last_lumisection = std::max(window.last_lumisection, lumisection->time.lumisection);
    window.events += lumisection->events;
  }
  return window;
}

Monitor::Totals Monitor::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

Monitor::Recent Monitor::recent(Clock::time_point now) const {
  const std::lock_guard lock(mutex_);
  const std::vector<const Lumisection*> lumisections = recent_lumisections();
  Recent recent = {window_of(lumisections, now), layout_ ? layout_ : std::make_shared<DetectorLayout>()};
  recent.layer_hits.resize(recent.layout->layers);
  for (const ModulePlace& place : recent.layout->modules) recent.modules.push_back({0, place.ring, place.is_masked});
  for (const Lumisection* lumisection : lumisections) {
    add_each(lumisection->words, recent.words);
    add_each(lumisection->silent_events, recent.silent_events);
    add_each(lumisection->layer_hits, recent.layer_hits);
    for (const auto& [key, count] : lumisection->errors) recent.errors[parts_of(key)] += count;
    recent.module_events += lumisection->module_events;
    for (std::size_t i = 0; i < recent.modules.size(); ++i) recent.modules[i].hits += lumisection->module_hits.at(i);
  }
  return recent;
}

Monitor::Beam Monitor::beam(Clock::time_point now) const {
  const std::lock_guard fit_lock(fit_mutex_);
  std::unique_lock lock(mutex_);
  const std::vector<const Lumisection*> lumisections = recent_lumisections();
  Beam beam = {layout_ ? layout_->name : "", window_of(lumisections, now), assumed_};
  std::vector<std::shared_ptr<const BeamSample>> samples;
  for (const Lumisection* one : lumisections) samples.insert(samples.end(), one->samples.begin(), one->samples.end());
  lock.unlock();

  if (samples != fitted_samples_) {
    fit_ = fit_beam_spot(samples);
    fitted_samples_ = std::move(samples);
  }
  beam.fit = fit_;
  return beam;
}

}  // namespace pixeltrack
