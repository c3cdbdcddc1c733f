#include "pixeltrack/raw_file.h"

#include <string>

#include "engine/io/binary_file.h"

namespace pixeltrack {

RawEvent::RawEvent(const RawEvent& other) : fragments_(other.fragments_), bytes_(other.bytes_) {
  point_fragments_at_bytes();
}

RawEvent& RawEvent::operator=(const RawEvent& other) {
  return *this = RawEvent(other);
}

void RawEvent::add(std::uint32_t fed, std::span<const std::byte> bytes) {
  const std::size_t capacity = bytes_.capacity();
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  fragments_.push_back({fed, std::span(bytes_).last(bytes.size())});
  if (bytes_.capacity() != capacity) point_fragments_at_bytes();
}

void RawEvent::clear() {
  fragments_.clear();
  bytes_.clear();
}

void RawEvent::point_fragments_at_bytes() {
  std::size_t offset = 0;
  for (Fragment& fragment : fragments_) {
    fragment.bytes = std::span(bytes_).subspan(offset, fragment.bytes.size());
    offset += fragment.bytes.size();
  }
}

struct RawFileReader::State {
  InputFile file;
  std::uint64_t events_read = 0;
  std::vector<std::byte> fragment = {};
};

RawFileReader::RawFileReader(const std::filesystem::path& file) : state_(new State{InputFile(file)}) {}
RawFileReader::RawFileReader(RawFileReader&&) noexcept = default;
RawFileReader& RawFileReader::operator=(RawFileReader&&) noexcept = default;
RawFileReader::~RawFileReader() = default;

bool RawFileReader::read(RawEvent& event) {
  InputFile& file = state_->file;
  if (file.at_end()) return false;
  const std::string what = "event " + std::to_string(++state_->events_read);
  event.clear();
  for (auto left = file.read<std::uint32_t>(what); left > 0; --left) {
    const auto fed = file.read<std::uint32_t>(what);
    const auto size = file.read<std::uint32_t>(what);
    file.read_into(state_->fragment, size, what);
    event.add(fed, state_->fragment);
  }
  return true;
}

}  // namespace pixeltrack
