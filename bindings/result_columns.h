// A result in the shapes and types of client/python/pixeltrack/_result.py.
#pragma once

#include <utility>
#include <vector>

#include "bindings/arrays.h"
#include "pixeltrack/result.h"

namespace pixeltrack::python {

/// The worker's thread makes it, so that the one thread that runs Python has only to wrap the columns.
class ResultColumns {
 public:
  explicit ResultColumns(const Result& result);

  /// Gives the columns away: a tuple of them for each table that has rows, by the table's name in Python's `Result`.
  nb::dict take_tables();
  nb::object take_layer_hits() { return std::move(layer_hits_).to_numpy(); }

 private:
  std::vector<std::pair<const char*, std::vector<Array>>> tables_;
  Array layer_hits_;
};

/// In the order of the fields of Python's `Counts`.
nb::list list_counts(const Counts& counts);

}  // namespace pixeltrack::python
