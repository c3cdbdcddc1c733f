// Reads a serialised message in place. gRPC delivers one as several pieces of memory, and joining them would be a copy.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "engine/model/assert.h"

namespace pixeltrack {

using Piece = std::span<const std::byte>;
/// Holds joined copies of the runs of bytes that did not lie within one piece.
using Copies = std::vector<std::vector<std::byte>>;

/// A view, and cheap to copy. No method may be asked for more than `left()` bytes.
class PieceReader {
 public:
  PieceReader() = default;
  explicit PieceReader(std::span<const Piece> pieces) : later_(pieces) {
    for (const Piece piece : pieces) left_ += piece.size();
  }

  std::size_t left() const { return left_; }

  /// The next bytes that lie together: at least one, and at most `size`.
  Piece next(std::size_t size) {
    PIXELTRACK_ASSERT(size > 0 && size <= left_);
    for (; current_.empty(); later_ = later_.subspan(1)) current_ = later_.front();
    const Piece run = current_.first(std::min(size, current_.size()));
    current_ = current_.subspan(run.size());
    left_ -= run.size();
    return run;
  }

  /// Passes over `size` bytes, and returns a reader of them.
  PieceReader split(std::size_t size) {
    PieceReader part = *this;
    part.left_ = size;
    while (size > 0) size -= next(size).size();
    return part;
  }

  /// Fills `out` with the next bytes.
  void copy_to(std::span<std::byte> out) {
    while (!out.empty()) {
      const Piece run = next(out.size());
      std::ranges::copy(run, out.begin());
      out = out.subspan(run.size());
    }
  }

  /// Appends all that is left to `numbers`, in the host's byte order. `left()` must be a multiple of a number's size.
  template <class Number>
  void append_to(std::vector<Number>& numbers) {
    PIXELTRACK_ASSERT(left_ % sizeof(Number) == 0);
    const std::size_t before = numbers.size();
    numbers.resize(before + left_ / sizeof(Number));
    copy_to(std::as_writable_bytes(std::span(numbers).subspan(before)));
  }

  /// The next `size` bytes: in place if they lie together, and else in a new entry of `copies`.
  Piece view(std::size_t size, Copies& copies) {
    if (size == 0) return {};
    const Piece first = next(size);
    if (first.size() == size) return first;
    std::vector<std::byte>& copy = copies.emplace_back();
    copy.reserve(size);
    for (Piece run = first;; run = next(size - copy.size())) {
      copy.insert(copy.end(), run.begin(), run.end());
      if (copy.size() == size) return copy;
    }
  }

 private:
  Piece current_;
  std::span<const Piece> later_;
  std::size_t left_ = 0;
};

}  // namespace pixeltrack
