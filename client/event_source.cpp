#include "client/event_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace pixeltrack::client {

EventSource::EventSource(EventFile file, std::optional<std::uint64_t> events, Warn warn)
    : file_(std::move(file)), events_(events), reader_(open(std::move(warn))) {
  for (const std::filesystem::path& path : file_.paths) {
    std::error_code error;
    file_bytes_ += std::filesystem::file_size(path, error);
    if (!error) continue;
    file_bytes_ = 0;
    break;
  }
}

EventSource::Reader EventSource::open(Warn warn) const {
  const std::filesystem::path& path = file_.paths.front();
  if (file_.kind == EventFile::Kind::kHits) return HitFileReader(path, std::move(warn));
  if (file_.kind == EventFile::Kind::kTrackml) return TrackmlReader(path, file_.detector_folder, std::move(warn));
  if (file_.kind == EventFile::Kind::kFrd) return FrdFilesReader(file_.paths);
  return RawFileReader(path);
}

bool EventSource::read() {
  if (auto* const trackml = std::get_if<TrackmlReader>(&reader_)) return trackml->read(event_);
  if (auto* const hits = std::get_if<HitFileReader>(&reader_)) {
    if (!hits->read(event_)) return false;
    bytes_given_ = hits->bytes_passed();
  } else if (auto* const frd = std::get_if<FrdFilesReader>(&reader_)) {
    if (!frd->read(event_)) return false;
    bytes_given_ = frd->bytes_passed();
  } else {
    if (!std::get<RawFileReader>(reader_).read(event_.raw)) return false;
    event_.number = given_on_this_pass_ + 1;
    bytes_given_ += sizeof(std::uint32_t) * (1 + 2 * event_.raw.fragments().size()) + event_.raw.bytes().size();
  }
  return true;
}

OwnedEvent* EventSource::next_on_pass() {
  if (gives_kept_events()) {
    if (given_on_this_pass_ == kept_->size()) return nullptr;
    auto& [number, event] = (*kept_)[given_on_this_pass_];
    event.number = number;
    return &event;
  }
  if (pass_ > 0 && given_on_this_pass_ == 0) reader_ = open(nullptr);  // the first pass has given the warnings
  if (!read()) return nullptr;
  if (pass_ == 1 && file_bytes_ > 0 && file_bytes_ <= kMostKeptFileBytes) kept_->emplace_back(event_.number, event_);
  return &event_;
}

const OwnedEvent* EventSource::next() {
  if (given_ == events_) return nullptr;
  OwnedEvent* event = next_on_pass();
  if (event == nullptr && given_ > 0) {
    if (!events_) {
      events_ = given_;
      return nullptr;
    }
    ++pass_;
    given_on_this_pass_ = 0;
    event = next_on_pass();
  }
  if (event == nullptr) throw Error(fmt::format("{}: it holds no events.", file_.paths.front().string()));
  if (given_ == 0) first_number_ = event->number;
  if (pass_ == 0) last_number_ = event->number;
  event->number = number_on_pass(event->number, pass_, first_number_, last_number_);
  ++given_;
  ++given_on_this_pass_;
  return event;
}

std::uint64_t EventSource::expected() const {
  if (events_) return *events_;
  if (const auto* const trackml = std::get_if<TrackmlReader>(&reader_)) return trackml->event_count();
  if (given_ == 0) return 0;
  const double scale = std::max(1.0, static_cast<double>(file_bytes_) / static_cast<double>(bytes_given_));
  return static_cast<std::uint64_t>(std::ceil(scale * static_cast<double>(given_)));
}

std::uint64_t count_events(const EventFile& file, std::uint64_t most) {
  EventSource source(file, std::nullopt);
  while (source.given() < most && source.next() != nullptr) {
  }
  return source.given();
}

}  // namespace pixeltrack::client
