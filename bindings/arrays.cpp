#include "bindings/arrays.h"

#include <fmt/core.h>

#include <map>
#include <utility>

namespace pixeltrack::python {
namespace {

// These Python objects are guarded by the GIL, and are never released, since they would outlive the interpreter.
nb::handle ndarray_type;
std::map<std::pair<char, std::size_t>, nb::handle> known_dtypes;

nb::handle dtype_of(char kind, std::size_t entry_bytes) {
  nb::handle& dtype = known_dtypes[{kind, entry_bytes}];
  if (!dtype.is_valid()) {
    const std::string code = fmt::format("{}{}", kind, kind == 'U' ? entry_bytes / sizeof(char32_t) : entry_bytes);
    dtype = nb::module_::import_("numpy").attr("dtype")(code.c_str()).release();
  }
  return dtype;
}

}  // namespace

std::shared_ptr<void> Block::take(std::size_t bytes) {
  const std::size_t start = std::exchange(used_, used_ + room_for(bytes));
  if (used_ > room_) throw std::bad_alloc();
  return {words_, reinterpret_cast<std::byte*>(words_.get()) + start};
}

Array::Array(const Shape& shape, char kind, std::size_t entry_bytes, Block* block)
    : shape_(shape),
      kind_(kind),
      entry_bytes_(entry_bytes),
      size_(entry_bytes * shape[0] * std::max<std::size_t>(shape[1], 1) * std::max<std::size_t>(shape[2], 1)),
      bytes_(block != nullptr ? block->take(size_) : Block(Block::room_for(size_)).take(size_)) {}

// nanobind's own arrays go through DLPack, which has no type for text.
nb::object Array::to_numpy() && {
  const nb::tuple shape = shape_[2] > 0   ? nb::make_tuple(shape_[0], shape_[1], shape_[2])
                          : shape_[1] > 0 ? nb::make_tuple(shape_[0], shape_[1])
                                          : nb::make_tuple(shape_[0]);
  const nb::handle dtype = dtype_of(kind_, entry_bytes_);
  return ndarray_type(shape, dtype, nb::cast(std::move(*this)));
}

int Array::get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const Array& array = *nb::inst_ptr<Array>(self);
  return PyBuffer_FillInfo(view, self, array.bytes_.get(), static_cast<Py_ssize_t>(array.size_), 0, flags);
}

void Array::bind(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots = {{{Py_bf_getbuffer, reinterpret_cast<void*>(&get_buffer)}, {}}};
  const nb::class_<Array> bound(module, "Memory", nb::type_slots(slots.data()));
  ndarray_type = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
}

}  // namespace pixeltrack::python
