#include "engine/formats/frd_files.h"

#include <fmt/core.h>

#include <utility>

#include "engine/formats/frd_layout.h"

namespace pixeltrack {
namespace {

constexpr std::uint16_t kFrdHeaderBytes = frd::kFileVersion2.size() + sizeof(frd::FileHeader2);

}  // namespace

FrdFilesReader::FrdFilesReader(std::vector<std::filesystem::path> files) : files_(std::move(files)) {
  for (const std::filesystem::path& file : files_) {
    // Opening a pipe twice would lose its bytes.
    std::error_code ignored;
    if (!std::filesystem::is_other(file, ignored)) InputFile(file).at_end();
  }
}

bool FrdFilesReader::read(OwnedEvent& event) {
  while (!reader_ || !reader_->read(event_)) {
    if (next_file_ == files_.size()) return false;
    bytes_before_ = bytes_passed();
    reader_.emplace(files_[next_file_++]);
  }
  event.number = ++events_read_;
  event.own_name = {{event_.run, event_.lumisection}, event_.number};
  event.error = event_.error.empty() ? "" : fmt::format("in {}, {}", files_[next_file_ - 1].string(), event_.error);
  std::swap(event.raw, event_.raw);
  return true;
}

FrdFileWriter::FrdFileWriter(const std::filesystem::path& file, RunTime time)
    : file_(file), time_(time), bytes_(kFrdHeaderBytes) {
  write_header(UINT64_MAX);
}

void FrdFileWriter::write(const RawEvent& event) {
  const std::span<const std::byte> payload = event.bytes();
  if (payload.size() > frd::kMaxPayloadBytes)
    throw Error("an event is over 1 GiB, which is too large for an FRD file.");
  file_.write(frd::EventHeader{6, frd::EventHeader::kSimulated, time_.run, time_.lumisection, ++events_,
                               static_cast<std::uint32_t>(payload.size()), frd::checksum(payload)});
  file_.write_array(payload);
  bytes_ += sizeof(frd::EventHeader) + payload.size();
}

void FrdFileWriter::close() {
  file_.rewind();
  write_header(bytes_);
  file_.close();
}

void FrdFileWriter::write_header(std::uint64_t file_bytes) {
  file_.write_text(frd::kFileVersion2);
  file_.write(frd::FileHeader2{kFrdHeaderBytes, 0, events_, time_.run, time_.lumisection, file_bytes});
}

}  // namespace pixeltrack
