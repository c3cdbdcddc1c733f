#include "engine/system/binary_file.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

std::string last_system_error() {
  return std::generic_category().message(errno);
}

}  // namespace

InputFile::InputFile(std::filesystem::path path, ReadObserver observer)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), &std::fclose), observer_(std::move(observer)) {
  if (!file_) fail(fmt::format("cannot open it: {}.", last_system_error()));
}

bool InputFile::at_end() {
  const int next = std::fgetc(file_.get());
  check_for_read_error();
  if (next != EOF) std::ungetc(next, file_.get());
  return next == EOF;
}

void InputFile::expect_end() {
  if (!at_end()) fail(fmt::format("it should end after {} bytes, but goes on. It is not of this format.", position_));
}

void InputFile::fail(std::string_view cause) const {
  throw Error(fmt::format("{}: {}", path_.string(), cause));
}

void InputFile::read_bytes(std::span<std::byte> bytes, std::string_view what) {
  const std::size_t got = std::fread(bytes.data(), 1, bytes.size(), file_.get());
  position_ += got;
  if (observer_) observer_(bytes.first(got));
  if (got == bytes.size()) return;
  check_for_read_error();
  fail_as_cut_short(position_, what);
}

void InputFile::expect_bytes(std::uint64_t bytes, std::string_view what) const {
  struct stat status = {};
  if (fstat(fileno(file_.get()), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (position_ + bytes > size) fail_as_cut_short(size, what);
}

void InputFile::fail_as_cut_short(std::uint64_t size, std::string_view what) const {
  fail(fmt::format("it ends after {} bytes, within {}. The file is cut short or corrupt; fetch it again.", size, what));
}

void InputFile::check_for_read_error() const {
  if (std::ferror(file_.get()) != 0) fail(fmt::format("cannot read it: {}.", last_system_error()));
}

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)), file_(nullptr, &std::fclose) {
  std::error_code error;
  if (path_.has_parent_path()) std::filesystem::create_directories(path_.parent_path(), error);
  if (error)
    throw Error(fmt::format("{}: cannot make this folder: {}.", path_.parent_path().string(), error.message()));
  file_.reset(std::fopen(path_.c_str(), "wbe"));
  if (!file_) fail();
}

void OutputFile::flush() {
  if (std::fflush(file_.get()) != 0) fail();
}

void OutputFile::rewind() {
  if (std::fseek(file_.get(), 0, SEEK_SET) != 0) fail();
}

void OutputFile::close() {
  if (file_ && std::fclose(file_.release()) != 0) fail();
}

void OutputFile::write_bytes(std::span<const std::byte> bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) fail();
}

void OutputFile::fail() const {
  throw Error(fmt::format("{}: cannot write it: {}.", path_.string(), last_system_error()));
}

}  // namespace pixeltrack
