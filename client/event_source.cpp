#include "client/event_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace pixeltrack::client {

EventSource::EventSource(std::filesystem::path file, std::optional<std::uint64_t> events)
    : file_(std::move(file)), events_(events), reader_(file_) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(file_, error);
  if (!error) file_bytes_ = size;
}

const RawEvent* EventSource::next() {
  if (given_ == events_) return nullptr;
  bool found = reader_.read(event_);
  if (!found && given_ > 0) {
    if (!events_) {
      events_ = given_;
      return nullptr;
    }
    reader_ = RawFileReader(file_);
    found = reader_.read(event_);
  }
  if (!found) throw Error(fmt::format("{}: it holds no events.", file_.string()));
  ++given_;
  bytes_given_ += sizeof(std::uint32_t) * (1 + 2 * event_.fragments().size()) + event_.bytes().size();
  return &event_;
}

std::uint64_t EventSource::expected() const {
  if (events_) return *events_;
  if (given_ == 0) return 0;
  const double scale = std::max(1.0, static_cast<double>(file_bytes_) / static_cast<double>(bytes_given_));
  return static_cast<std::uint64_t>(std::ceil(scale * static_cast<double>(given_)));
}

std::uint64_t count_events(const std::filesystem::path& file, std::uint64_t most) {
  EventSource source(file, std::nullopt);
  while (source.given() < most && source.next() != nullptr) {
  }
  return source.given();
}

}  // namespace pixeltrack::client
