// Arrays that any thread can fill without the GIL, and that NumPy later takes over as they are.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

namespace pixeltrack::python {

namespace nb = nanobind;

/// Each array has memory of its own, so that a script which keeps one column of a result does not keep the others.
class Array {
 public:
  /// The lengths of the axes. Those after the first are absent if they are 0.
  using Shape = std::array<std::size_t, 3>;

  template <class Number>
  static Array of_numbers(const Shape& shape) {
    const char kind = std::is_same_v<Number, bool>       ? 'b'
                      : std::is_floating_point_v<Number> ? 'f'
                      : std::is_signed_v<Number>         ? 'i'
                                                         : 'u';
    return {shape, kind, sizeof(Number)};
  }

  /// NumPy's text is UTF-32, filled up with zeros.
  static Array of_text(std::size_t rows, std::size_t letters) { return {{rows}, 'U', letters * sizeof(char32_t)}; }

  /// The entries are not initialised.
  template <class Entry>
  Entry* data() const {
    return reinterpret_cast<Entry*>(bytes_.get());
  }

  /// Gives the memory to a `numpy.ndarray`.
  nb::object to_numpy() &&;

  static void bind(nb::module_& module);

 private:
  Array(const Shape& shape, char kind, std::size_t entry_bytes);

  static int get_buffer(PyObject* self, Py_buffer* view, int flags);

  Shape shape_;
  char kind_;  ///< as `numpy.dtype.kind`
  std::size_t entry_bytes_;
  std::size_t size_;  ///< in bytes
  std::unique_ptr<std::byte[]> bytes_;
};

/// `value(row)` of each row, as a `Number`.
template <class Number, class Rows, class Value>
Array number_column(const Rows& rows, Value value) {
  Array array = Array::of_numbers<Number>({rows.size()});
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
  std::vector<char32_t> names(count * letters);
  for (int i = 0; i < count; ++i) std::ranges::copy(std::string_view(name(static_cast<Enum>(i))), &names[i * letters]);

  Array array = Array::of_text(rows.size(), letters);
  auto* entry = array.data<char32_t>();
  for (const auto& row : rows) {
    entry = std::copy_n(&names[static_cast<std::size_t>(std::invoke(value, row)) * letters], letters, entry);
  }
  return array;
}

}  // namespace pixeltrack::python
