// Little-endian files, with errors that name the file and the cause.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace pixeltrack {

static_assert(std::endian::native == std::endian::little, "files are read and written in the host's byte order");

using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Is called with all bytes that are read, in order, for example to hash them.
using ReadObserver = std::function<void(std::span<const std::byte>)>;

/// Every method throws `Error` on failure. `what` names the part of the file, for that error.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path, ReadObserver observer = nullptr);

  template <class T>
  T read(std::string_view what) {
    T value;
    read_bytes(std::as_writable_bytes(std::span(&value, 1)), what);
    return value;
  }

  /// Reads `count` values. A corrupt count must not exhaust memory, so a large count is first compared with the file's
  /// size. A pipe has no size, so `values` also grows only as bytes arrive.
  template <class T>
  void read_into(std::vector<T>& values, std::size_t count, std::string_view what) {
    constexpr std::size_t kStep = 1 << 20;
    if (count > kStep) expect_bytes(count * sizeof(T), what);
    values.clear();
    while (values.size() < count) {
      const std::size_t done = values.size();
      values.resize(count - done > kStep ? done + kStep : count);
      read_bytes(std::as_writable_bytes(std::span(values).subspan(done)), what);
    }
  }

  template <class T>
  std::vector<T> read_array(std::size_t count, std::string_view what) {
    std::vector<T> values;
    read_into(values, count, what);
    return values;
  }

  void skip(std::size_t bytes, std::string_view what) { read_array<std::byte>(bytes, what); }
  /// How many bytes have been read.
  std::uint64_t position() const { return position_; }
  bool at_end();
  void expect_end();
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  void read_bytes(std::span<std::byte> bytes, std::string_view what);
  void expect_bytes(std::uint64_t bytes, std::string_view what) const;
  [[noreturn]] void fail_as_cut_short(std::uint64_t size, std::string_view what) const;
  void check_for_read_error() const;

  std::filesystem::path path_;
  FileHandle file_;
  ReadObserver observer_;
  std::uint64_t position_ = 0;
};

/// Every method throws `Error` on failure. Call `close`, which reports what could not be flushed.
class OutputFile {
 public:
  /// Makes the file's folder if it is missing, and replaces the file if it is there.
  explicit OutputFile(std::filesystem::path path);

  template <class T>
  void write(const T& value) {
    write_bytes(std::as_bytes(std::span(&value, 1)));
  }
  template <class Range>
  void write_array(const Range& values) {
    write_bytes(std::as_bytes(std::span(values)));
  }
  void write_text(std::string_view text) { write_array(text); }
  void write_zeros(std::size_t bytes) { write_array(std::vector<std::byte>(bytes)); }
  /// Hands what has been written to the system.
  void flush();
  /// Goes back to the start, to write over what is there.
  void rewind();
  void close();

 private:
  void write_bytes(std::span<const std::byte> bytes);
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  FileHandle file_;
};

}  // namespace pixeltrack
