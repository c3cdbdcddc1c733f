#include "bindings/hit_files.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "engine/formats/hit_file.h"
#include "engine/formats/trackml.h"

namespace pixeltrack::python {
namespace {

/// The next event's number and hits, or None at the end.
template <class Reader>
nb::object read_next(Reader& reader) {
  OwnedEvent event;
  if (!reader.read(event)) return nb::none();
  return nb::make_tuple(event.number, hit_input_arguments(event.hits.value()));
}

}  // namespace

nb::list hit_input_arguments(const OwnedHits& hits) {
  nb::list arguments;
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    arguments.append(number_column<columns::WireOf<decltype(column)>>(column.value(hits), std::identity()).to_numpy());
  });
  arguments.append(hits.from_beam_spot);
  return arguments;
}

void bind_hit_files(nb::module_& module) {
  using Path = const std::filesystem::path&;
  nb::class_<HitFileReader>(module, "HitFileReader").def(nb::init<Path, Warn>()).def("read", &read_next<HitFileReader>);
  nb::class_<TrackmlReader>(module, "TrackmlReader")
      .def(nb::init<Path, Path, Warn>())
      .def("read", &read_next<TrackmlReader>);
}

}  // namespace pixeltrack::python
