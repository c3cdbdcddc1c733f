// Reading events from a raw.bin.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "pixeltrack/error.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

/// An event that owns its bytes.
class PIXELTRACK_API RawEvent {
 public:
  RawEvent() = default;
  RawEvent(const RawEvent& other);
  RawEvent& operator=(const RawEvent& other);
  RawEvent(RawEvent&&) = default;
  RawEvent& operator=(RawEvent&&) = default;
  ~RawEvent() = default;

  /// Appends a copy of `bytes`, which must not be part of this event.
  void add(std::uint32_t fed, std::span<const std::byte> bytes);
  void clear();

  std::span<const Fragment> fragments() const { return fragments_; }
  /// The bytes of all fragments, one after another.
  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  void point_fragments_at_bytes();

  std::vector<Fragment> fragments_;
  std::vector<std::byte> bytes_;
};

/// Reads one event at a time. Throws `Error` if the file is missing, cut short or corrupt.
class PIXELTRACK_API RawFileReader {
 public:
  explicit RawFileReader(const std::filesystem::path& file);
  RawFileReader(RawFileReader&&) noexcept;
  RawFileReader& operator=(RawFileReader&&) noexcept;
  ~RawFileReader();

  /// Replaces `event` with the next one, or returns false at the end of the file.
  bool read(RawEvent& event);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
