#include "engine/formats/gzip_file.h"

#include <fmt/core.h>
#include <zlib.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "pixeltrack/error.h"

namespace pixeltrack {

GzipInput::GzipInput(const std::filesystem::path& path) : file_(gzopen(path.c_str(), "rbe"), &gzclose) {
  if (!file_) throw Error(fmt::format("cannot open it: {}.", std::generic_category().message(errno)));
}

std::string GzipInput::read(unsigned bytes) {
  std::string block(bytes, '\0');
  const int got = gzread(file_.get(), block.data(), bytes);
  const int system_error = errno;
  // `gzread` returns no error for a file that is cut short, so zlib's state is asked for instead.
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_ERRNO) throw Error(fmt::format("cannot read it: {}.", std::generic_category().message(system_error)));
  if (error != Z_OK || got < 0) throw Error("it is gzipped, but is cut short or corrupt; fetch it again.");
  block.resize(got);
  return block;
}

double GzipInput::packing_ratio() const {
  if (gzdirect(file_.get()) != 0) return 1;
  const auto packed = static_cast<double>(gzoffset(file_.get()));
  const auto unpacked = static_cast<double>(gztell(file_.get()));
  return packed > 0 && unpacked > 0 ? packed / unpacked : 1;
}

GzipOutput::GzipOutput(std::filesystem::path path) : path_(std::move(path)), file_(nullptr, &gzclose) {
  std::error_code reported_by_gzopen;
  std::filesystem::create_directories(path_.parent_path(), reported_by_gzopen);
  file_.reset(gzopen(path_.c_str(), path_.extension() == ".gz" ? "wbe" : "wbeT"));
  if (!file_) fail();
}

void GzipOutput::write(std::string_view text) {
  if (gzfwrite(text.data(), 1, text.size(), file_.get()) != text.size()) fail();
  if (gzflush(file_.get(), Z_SYNC_FLUSH) != Z_OK) fail();
}

void GzipOutput::close() {
  if (file_ && gzclose(file_.release()) != Z_OK) fail();
}

void GzipOutput::fail() const {
  throw Error(fmt::format("{}: cannot write it: {}.", path_.string(), std::generic_category().message(errno)));
}

}  // namespace pixeltrack
