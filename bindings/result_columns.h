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

  // These give the memory away, under the names of Python's `Result`.
  /// A list of the columns of each table that has rows.
  nb::dict take_tables();
  /// The arrays that belong to no table.
  nb::dict take_arrays();

 private:
  std::vector<std::pair<const char*, std::vector<Array>>> tables_;
  Array layer_hits_;
  Array silent_feds_;
};

/// In the order of the fields of Python's `Counts`.
nb::list list_counts(const Counts& counts);

}  // namespace pixeltrack::python
