#include "pixeltrack/frd_file.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "engine/formats/frd_layout.h"
#include "engine/phase1/fragment.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {
namespace frd {
namespace {

// The trigger-control fragment has one of these ids, and the event's full number at this offset.
constexpr std::uint32_t kFirstTriggerFed = 1024;
constexpr std::uint32_t kLastTriggerFed = 1099;
constexpr std::size_t kNumberOffset = 96;

/// The payload has no index, but each fragment's trailer gives its length. So this walks from the end. It never looks
/// for the marks of headers and trailers, which other detectors' data may contain. Returns why it fails, if it does.
std::optional<std::string> take_fragments(std::span<const std::byte> payload, FrdEvent& event) {
  constexpr std::size_t kWord = FrameWord::kBytes;
  std::array<std::span<const std::byte>, kMaxFeds> of_pixels = {};
  std::uint64_t number = event.number;
  for (std::size_t end = payload.size(); end > 0;) {
    if (end < kWord) return fmt::format("its payload starts with {} bytes that belong to no fragment", end);
    const std::size_t size = FrameWord(payload.data() + end - kWord, 0).length() * kWord;
    if (size < 2 * kWord || size > end) {
      return fmt::format("the fragment that ends at byte {} of its payload claims to have {} bytes", end, size);
    }
    end -= size;
    const std::span<const std::byte> fragment = payload.subspan(end, size);
    const std::uint32_t fed = FrameWord(fragment.data(), 0).fed();
    if (fed >= kFirstFed && fed < kFirstFed + kMaxFeds) of_pixels[fed - kFirstFed] = fragment;
    if (fed >= kFirstTriggerFed && fed <= kLastTriggerFed && size >= kNumberOffset + sizeof(number) + kWord) {
      std::memcpy(&number, fragment.data() + kNumberOffset, sizeof(number));
    }
  }
  event.number = number;
  for (std::uint32_t i = 0; i < of_pixels.size(); ++i) {
    if (!of_pixels[i].empty()) event.raw.add(kFirstFed + i, of_pixels[i]);
  }
  return std::nullopt;
}

template <class Header>
std::uint64_t read_file_size(InputFile& file, std::string_view version) {
  const auto header = file.read<Header>("the file's header");
  if (header.header_bytes == version.size() + sizeof(Header)) return header.file_bytes;
  file.fail(fmt::format("its header claims to have {} bytes, where {} has {}. The file is corrupt.",
                        header.header_bytes, version, version.size() + sizeof(Header)));
}

}  // namespace

std::uint32_t checksum(std::span<const std::byte> payload) {
  // ISA-L only reads the bytes, and leaves the last inversion to its caller.
  auto* const bytes = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(payload.data()));
  return ~crc32_iscsi(bytes, static_cast<int>(payload.size()), UINT32_MAX);
}

}  // namespace frd

struct FrdFileReader::State {
  /// The first eight bytes of a file header or of an event's header.
  using Start = std::array<char, 8>;

  explicit State(const std::filesystem::path& path) : file(path) {
    if (file.at_end()) return;
    const auto start = file.read<Start>("the first header");
    const std::string_view text(start.data(), start.size());
    if (text == frd::kFileVersion1) {
      stated_bytes = frd::read_file_size<frd::FileHeader1>(file, text);
    } else if (text == frd::kFileVersion2) {
      stated_bytes = frd::read_file_size<frd::FileHeader2>(file, text);
    } else if (text.starts_with("RAW_") && text.find_first_not_of("0123456789", 4) == text.npos) {
      file.fail(fmt::format("its header is {}, but this release reads only RAW_0001 and RAW_0002.", text));
    } else {
      start_of_first_event = start;
    }
  }

  frd::EventHeader read_event_header(const std::string& what) {
    struct {
      Start start;
      std::array<char, sizeof(frd::EventHeader) - sizeof(Start)> rest;
    } bytes = {};
    const std::optional<Start> start = std::exchange(start_of_first_event, std::nullopt);
    bytes.start = start ? *start : file.read<Start>(what);
    bytes.rest = file.read<decltype(bytes.rest)>(what);
    const auto header = std::bit_cast<frd::EventHeader>(bytes);
    if (header.version != 5 && header.version != 6) {
      file.fail(
          fmt::format("{} has version {}, but only 5 and 6 can be read. The file is corrupt, from before 2015, or "
                      "no FRD file.",
                      what, header.version));
    }
    if (header.payload_bytes > frd::kMaxPayloadBytes) {
      file.fail(fmt::format("{} claims {} bytes, where {} is the most. The file is corrupt.", what,
                            header.payload_bytes, frd::kMaxPayloadBytes));
    }
    return header;
  }

  InputFile file;
  std::uint64_t stated_bytes = 0;  ///< 0 if there is no header, or its writer has not filled this in
  std::optional<Start> start_of_first_event;
  std::uint64_t events_read = 0;
  std::vector<std::byte> payload;
};

FrdFileReader::FrdFileReader(const std::filesystem::path& file) : state_(std::make_unique<State>(file)) {}
FrdFileReader::FrdFileReader(FrdFileReader&&) noexcept = default;
FrdFileReader& FrdFileReader::operator=(FrdFileReader&&) noexcept = default;
FrdFileReader::~FrdFileReader() = default;

bool FrdFileReader::read(FrdEvent& event) {
  InputFile& file = state_->file;
  if (!state_->start_of_first_event && file.at_end()) {
    if (state_->stated_bytes == 0 || state_->stated_bytes == file.position()) return false;
    file.fail(fmt::format("it has {} bytes, but its header says {}. The file is cut short or corrupt; fetch it again.",
                          file.position(), state_->stated_bytes));
  }
  const std::string what = "event " + std::to_string(++state_->events_read);
  const frd::EventHeader header = state_->read_event_header(what);
  file.read_into(state_->payload, header.payload_bytes, what);
  event.run = header.run;
  event.lumisection = header.lumisection;
  event.number = header.number;
  event.raw.clear();
  if (const std::uint32_t found = frd::checksum(state_->payload); found != header.checksum) {
    event.error = fmt::format("its checksum is {:#010x}, but its header says {:#010x}", found, header.checksum);
  } else {
    event.error = frd::take_fragments(state_->payload, event).value_or("");
  }
  return true;
}

std::uint64_t FrdFileReader::bytes_read() const {
  return state_->file.position();
}

}  // namespace pixeltrack
