#include "engine/formats/submission_file.h"

#include <fmt/compile.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "engine/formats/trackml.h"

namespace pixeltrack {
namespace {

std::filesystem::path checked_name(std::filesystem::path file) {
  expect_no_trackml_input(file);
  return file;
}

}  // namespace

std::vector<std::uint32_t> assign_hits_to_tracks(std::size_t hit_count, const Result& result) {
  const auto hits_of = [&](const Track& track) { return result.hits_of(track); };
  std::vector<const Track*> good;
  for (const Track& track : result.tracks) {
    if (track.quality == Quality::kGood) good.push_back(&track);
  }
  std::ranges::stable_sort(good, {},
                           [&](const Track* track) { return std::pair(-std::ssize(hits_of(*track)), track->chi2); });
  std::vector<std::uint32_t> track_of_hit(hit_count);
  for (std::uint32_t rank = 0; rank < good.size(); ++rank) {
    for (const std::uint32_t hit : hits_of(*good[rank])) {
      if (hit >= hit_count) throw Error(fmt::format("a track has hit {}, but its event has only {}.", hit, hit_count));
      if (track_of_hit[hit] == 0) track_of_hit[hit] = rank + 1;
    }
  }
  return track_of_hit;
}

SubmissionFile::SubmissionFile(const std::filesystem::path& file) : file_(checked_name(file)) {
  file_.write("event_id,hit_id,track_id\n");
}

void SubmissionFile::expect(std::uint64_t place, const OwnedEvent& event) {
  const std::lock_guard lock(mutex_);
  waiting_[place] = {event.number, event.hit_ids};
}

void SubmissionFile::add(std::uint64_t place, const Result& result) {
  const std::lock_guard lock(mutex_);
  const auto entry = waiting_.find(place);
  if (entry == waiting_.end()) return;
  entry->second.tracks = assign_hits_to_tracks(entry->second.hit_ids.size(), result);
  while (!waiting_.empty() && waiting_.begin()->second.tracks) write(waiting_.extract(waiting_.begin()).mapped());
}

void SubmissionFile::close() {
  const std::lock_guard lock(mutex_);
  for (const auto& [place, entry] : std::exchange(waiting_, {})) write(entry);
  file_.close();
}

void SubmissionFile::write(const Entry& entry) {
  if (!entry.tracks) return;
  std::string text;
  for (std::size_t hit = 0; hit < entry.hit_ids.size(); ++hit) {
    fmt::format_to(std::back_inserter(text), FMT_COMPILE("{},{},{}\n"), entry.event, entry.hit_ids[hit],
                   (*entry.tracks)[hit]);
  }
  file_.write(text);
}

}  // namespace pixeltrack
