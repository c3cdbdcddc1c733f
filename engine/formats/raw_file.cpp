#include "pixeltrack/raw_file.h"

#include <fmt/core.h>

#include <string>

#include "engine/system/binary_file.h"

namespace pixeltrack {
namespace {

/// A larger count of fragments means a corrupt file: an experiment has at most 4096 FEDs.
constexpr std::uint32_t kMaxFragmentsInAFile = 1 << 20;
/// A fragment's trailer counts its 64-bit words in 24 bits.
constexpr std::uint32_t kMaxFragmentBytes = 8 << 24;

std::uint32_t read_count(InputFile& file, const std::string& event, std::uint32_t most, const char* things) {
  const auto count = file.read<std::uint32_t>(event);
  if (count <= most) return count;
  file.fail(fmt::format("{} claims {} {}, where {} is the most. The file is corrupt, or is no raw.bin.", event, count,
                        things, most));
}

}  // namespace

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
  for (auto left = read_count(file, what, kMaxFragmentsInAFile, "fragments"); left > 0; --left) {
    const auto fed = file.read<std::uint32_t>(what);
    const auto size = read_count(file, what, kMaxFragmentBytes, "bytes in a fragment");
    file.read_into(state_->fragment, size, what);
    event.add(fed, state_->fragment);
  }
  return true;
}

}  // namespace pixeltrack
