#include "client/local/input_events.h"

#include <fmt/core.h>

#include <utility>

#include "engine/formats/event_files.h"
#include "engine/formats/frd_files.h"
#include "engine/formats/hit_file.h"
#include "engine/formats/saved_event.h"
#include "engine/formats/trackml.h"

namespace pixeltrack {
namespace {

void print_warning(const std::string& warning) {
  fmt::print(stderr, "warning: {}\n", warning);
}

template <class Reader>
std::vector<OwnedEvent> read_all_events(Reader reader, const std::filesystem::path& file, std::uint64_t most) {
  std::vector<OwnedEvent> events;
  try {
    // `event` is copied rather than moved, so that each copy takes just the memory that it needs.
    for (OwnedEvent event; events.size() < most && reader.read(event);) events.push_back(event);
  } catch (const std::bad_alloc& error) {
    fail_as_too_many_events(file, error, std::exchange(events, {}).size());
  }
  if (events.empty() && most > 0) throw Error(fmt::format("{}: it holds no events.", file.string()));
  return events;
}

}  // namespace

InputEvents::InputEvents(const StandaloneOptions& options, const Settings& settings, std::uint64_t most) {
  if (!options.trackml.empty()) {
    const std::filesystem::path conditions = settings.conditions.front().folder;
    events_ = read_all_events(TrackmlReader(options.trackml, conditions, print_warning), options.trackml, most);
  } else if (!options.frd.empty()) {
    events_ = read_all_events(FrdFilesReader(options.frd), options.frd.front(), most);
  } else if (options.hits.empty()) {
    for (RawEvent& raw : read_events(options.data, most)) events_.push_back({events_.size() + 1, std::move(raw)});
  } else {
    expect_to_be_spared(options.hits, options.output);
    events_ = read_all_events(HitFileReader(options.hits, print_warning), options.hits, most);
  }
  if (!options.replay.empty() && !events_.empty() && read_saved_event(options.replay).has_hits) {
    events_.front().hits = read_saved_hits(options.replay);
  }
  for (const OwnedEvent& event : events_) views_.emplace_back(event.view()).regions = options.regions;
}

std::uint64_t InputEvents::number_at(std::uint64_t place) const {
  const std::uint64_t index = place - 1;
  return number_on_pass(events_[index % events_.size()].number, index / events_.size(), events_.front().number,
                        events_.back().number);
}

}  // namespace pixeltrack
