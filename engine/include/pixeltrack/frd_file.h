// Reading events from CMS's FRD files, which are named like run320822_ls0001_index000000.raw.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "pixeltrack/error.h"
#include "pixeltrack/raw_file.h"

namespace pixeltrack {

struct FrdEvent {
  std::uint32_t run = 0;
  std::uint32_t lumisection = 0;
  /// That of the trigger-control fragment if the event has one, since the event's header has only 32 bits for it.
  std::uint64_t number = 0;
  /// The fragments of the pixel detector's FEDs, by id. Of a repeated id it has the first, as CMS's software does.
  RawEvent raw = {};
  /// Unless this is empty, it says why the event is spoilt, and `raw` is empty. The events after it can still be read.
  std::string error = {};
};

/// Reads one event at a time. Throws `Error` if the file is missing, cut short or of an unknown version.
class PIXELTRACK_API FrdFileReader {
 public:
  explicit FrdFileReader(const std::filesystem::path& file);
  FrdFileReader(FrdFileReader&&) noexcept;
  FrdFileReader& operator=(FrdFileReader&&) noexcept;
  ~FrdFileReader();

  /// Replaces `event` with the next one, or returns false at the end of the file.
  bool read(FrdEvent& event);

  /// How much of the file has been read.
  std::uint64_t bytes_read() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
