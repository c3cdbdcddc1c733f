// The hashes by which results name the conditions and the preset that made them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "engine/system/binary_file.h"

namespace pixeltrack {

/// A hash is the first this many hexadecimal digits of a SHA-256.
inline constexpr std::size_t kHashDigits = 16;

class Hasher {
 public:
  Hasher();
  ~Hasher();

  void add(std::span<const std::byte> bytes);
  /// Adds all that is read from a file. It must not outlive the hasher.
  ReadObserver observer();
  /// Gives the hash of what was added, and starts afresh.
  std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
