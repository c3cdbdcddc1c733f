// Arrays that any thread can fill without the GIL, and that NumPy later takes over as they are.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>

namespace pixeltrack::python {

namespace nb = nanobind;

/// One allocation that several arrays share. It lives until the last of them is gone.
class Block {
 public:
  /// What `take(bytes)` uses up, since each part is aligned for any number.
  static constexpr std::size_t room_for(std::size_t bytes) {
    return (bytes + sizeof(Word) - 1) / sizeof(Word) * sizeof(Word);
  }

  explicit Block(std::size_t room) : words_(std::make_shared_for_overwrite<Word[]>(room / sizeof(Word))), room_(room) {}

  std::shared_ptr<void> take(std::size_t bytes);

 private:
  using Word = std::uint64_t;

  std::shared_ptr<Word[]> words_;
  std::size_t room_;
  std::size_t used_ = 0;
};

class Array {
 public:
  /// The lengths of the axes. Those after the first are absent if they are 0.
  using Shape = std::array<std::size_t, 3>;

  /// Without a `block`, the array gets memory of its own.
  template <class Number>
  static Array of_numbers(const Shape& shape, Block* block = nullptr) {
    const char kind = std::is_same_v<Number, bool>       ? 'b'
                      : std::is_floating_point_v<Number> ? 'f'
                      : std::is_signed_v<Number>         ? 'i'
                                                         : 'u';
    return {shape, kind, sizeof(Number), block};
  }

  /// NumPy's text is UTF-32, filled up with zeros.
  static Array of_text(std::size_t rows, std::size_t letters) {
    return {{rows}, 'U', letters * sizeof(char32_t), nullptr};
  }

  /// The entries are not initialised.
  template <class Entry>
  Entry* data() const {
    return static_cast<Entry*>(bytes_.get());
  }

  /// Gives the memory to a `numpy.ndarray`.
  nb::object to_numpy() &&;

  static void bind(nb::module_& module);

 private:
  Array(const Shape& shape, char kind, std::size_t entry_bytes, Block* block);

  static int get_buffer(PyObject* self, Py_buffer* view, int flags);

  Shape shape_;
  char kind_;  ///< as `numpy.dtype.kind`
  std::size_t entry_bytes_;
  std::size_t size_;  ///< in bytes
  std::shared_ptr<void> bytes_;
};

/// `value(row)` of each row, as a `Number`.
template <class Number, class Rows, class Value>
Array number_column(const Rows& rows, Value value, Block* block = nullptr) {
  Array array = Array::of_numbers<Number>({rows.size()}, block);
  auto* entry = array.data<Number>();
  for (const auto& row : rows) *entry++ = static_cast<Number>(std::invoke(value, row));
  return array;
}

/// The name of `value(row)` for each row. It is of an enumeration whose values run from 0 to `count` - 1.
template <class Rows, class Value>
Array name_column(const Rows& rows, Value value, int count) {
  using Enum = std::remove_cvref_t<decltype(std::invoke(value, rows.front()))>;
  std::size_t letters = 0;
  for (int i = 0; i < count; ++i) letters = std::max(letters, std::string_view(name(static_cast<Enum>(i))).size());
  Array array = Array::of_text(rows.size(), letters);
  auto* entry = array.data<char32_t>();
  // Neighbours mostly have the same name. So a run's first entry is spelt out, and then doubled until the run is full.
  for (auto run = rows.begin(); run != rows.end();) {
    const Enum shared = std::invoke(value, *run);
    const auto end = std::find_if(run, rows.end(), [&](const auto& row) { return std::invoke(value, row) != shared; });
    const std::size_t size = static_cast<std::size_t>(end - run) * letters;
    std::fill(std::ranges::copy(std::string_view(name(shared)), entry).out, entry + letters, U'\0');
    for (std::size_t done = letters; done < size; done *= 2)
      std::copy_n(entry, std::min(done, size - done), entry + done);
    entry += size;
    run = end;
  }
  return array;
}

}  // namespace pixeltrack::python
