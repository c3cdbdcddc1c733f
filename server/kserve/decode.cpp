#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "proto/wire.h"
#include "server/kserve/infer_codec.h"
#include "server/kserve/tensors.h"

namespace pixeltrack::kserve {
namespace {

using inference::ModelInferRequest;

/// The limit is ample: a request that names every output takes 3 kB.
constexpr FieldPicker kPicker = {"an inference.ModelInferRequest",
                                 "raw_input_contents, which must be used in place of typed `contents`", 32 << 10};

/// About as many as the native protocol takes. An experiment has at most 4096 FEDs.
constexpr std::uint32_t kMaxFragments = 1 << 15;

/// `raw_input_contents`.
struct Contents {
  std::array<PieceReader, kInputs> first;
  std::size_t count = 0;
};

template <class Value>
Value read_value(PieceReader& bytes) {
  Value value;
  bytes.copy_to(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

void read_raw(PieceReader raw, Request& request) {
  const std::size_t total = raw.left();
  if (total < sizeof(std::uint32_t)) {
    throw Error(fmt::format("`raw` is cut short: it ends after {} bytes, within the number of fragments", total));
  }
  const auto fragments = read_value<std::uint32_t>(raw);
  if (fragments > kMaxFragments) {
    throw Error(fmt::format("`raw` claims {} fragments, where an event has at most {}", fragments, kMaxFragments));
  }
  for (std::uint32_t number = 1; number <= fragments; ++number) {
    const auto expect = [&](std::size_t bytes) {
      if (bytes <= raw.left()) return;
      throw Error(fmt::format("`raw` is cut short: it ends after {} bytes, within fragment {} of {}", total, number,
                              fragments));
    };
    expect(2 * sizeof(std::uint32_t));
    const auto fed = read_value<std::uint32_t>(raw);
    const auto size = read_value<std::uint32_t>(raw);
    expect(size);
    request.fragments.push_back({fed, raw.view(size, request.copies)});
  }
  if (raw.left() > 0) {
    throw Error(fmt::format("`raw` has {} bytes left over after its {} fragments; it must hold exactly one event",
                            raw.left(), fragments));
  }
  request.event.fragments = request.fragments;
}

EventLabel read_event_id(PieceReader bytes) {
  const auto [run, lumisection, event] = read_value<std::array<std::uint64_t, 3>>(bytes);
  if (std::max(run, lumisection) > UINT32_MAX) {
    throw Error(fmt::format("`event_id` has run {} and lumisection {}, which must fit in 32 bits", run, lumisection));
  }
  return {
      .run = static_cast<std::uint32_t>(run), .lumisection = static_cast<std::uint32_t>(lumisection), .event = event};
}

void read_regions(PieceReader bytes, Request& request) {
  constexpr std::size_t kNumbers = sizeof(Region) / sizeof(float);
  if (bytes.left() % sizeof(Region) != 0) {
    throw Error(fmt::format(
        "`regions` must have {} numbers for each region: eta, phi, delta_eta, delta_phi, min_z and max_z", kNumbers));
  }
  while (bytes.left() > 0) request.regions.push_back(read_value<Region>(bytes));
  request.event.regions = request.regions;
}

/// A tensor's parameters would ask for Triton's shared memory or classification, which the server lacks.
template <class Given>
void expect_no_parameters(const Given& given) {
  if (given.parameters().empty()) return;
  throw Error(fmt::format("`{}` has the parameter {}, but the server supports none on a tensor", given.name(),
                          quoted_name(given.parameters().begin()->first)));
}

/// Every input has one dimension.
void check_shape(const ModelInferRequest::InferInputTensor& given, const Tensor& input, std::size_t bytes) {
  if (given.shape_size() != 1) {
    throw Error(fmt::format("`{}` has a shape of {} dimensions, but must be [{}]", input.name, given.shape_size(),
                            input.shape[0]));
  }
  if (input.shape[0] != kAny && given.shape(0) != input.shape[0]) {
    throw Error(fmt::format("`{}` has the shape [{}], but must be [{}]", input.name, given.shape(0), input.shape[0]));
  }
  if (bytes % input.row_bytes == 0 && std::cmp_equal(bytes / input.row_bytes, given.shape(0))) return;
  throw Error(fmt::format("`{}` has {} bytes, which disagrees with its shape, {} [{}]", input.name, bytes,
                          input.datatype(), given.shape(0)));
}

void check_input(const ModelInferRequest::InferInputTensor& given, const Tensor& input) {
  if (given.datatype() != input.datatype()) {
    throw Error(fmt::format("`{}` has the datatype {}, but must be {}", input.name, quoted_name(given.datatype()),
                            input.datatype()));
  }
  expect_no_parameters(given);
  if (given.contents().ByteSizeLong() > 0) {
    throw Error(fmt::format("`{}` has typed `contents`; use raw_input_contents in their place", input.name));
  }
}

template <class List>
std::size_t place_of(const std::string& name, const List& list, std::string_view kind) {
  const auto found = std::ranges::find(list, name, &Tensor::name);
  if (found == list.end()) throw Error(fmt::format("the model has no {} {}", kind, quoted_name(name)));
  return found - list.begin();
}

void read_inputs(const ModelInferRequest& fields, const Contents& contents, Request& request) {
  std::array<std::optional<int>, kInputs> positions;
  for (int i = 0; i < fields.inputs_size(); ++i) {
    const auto& given = fields.inputs(i);
    const std::size_t input = place_of(given.name(), inputs(), "input");
    if (std::exchange(positions[input], i)) throw Error(fmt::format("the input `{}` is given twice", given.name()));
    check_input(given, inputs()[input]);
  }
  if (std::cmp_not_equal(contents.count, fields.inputs_size())) {
    throw Error(
        fmt::format("the request has {} inputs but {} raw_input_contents", fields.inputs_size(), contents.count));
  }
  static const std::size_t optional_column = place_of("input_hit_size_y", inputs(), "input");
  // SONIC sends every listed input, and one that its module has not filled has its full shape and no bytes. So an
  // optional input without bytes counts as absent. Without `raw`, the columns of hits are not optional.
  const auto bytes_of = [&](std::size_t input) -> std::optional<PieceReader> {
    const std::optional<int> position = positions[input];
    if (!position) return std::nullopt;
    const PieceReader& bytes = contents.first[*position];
    const bool is_needed = input == kRaw || (!positions[kRaw] && input > kFromBeamSpot && input != optional_column);
    if (bytes.left() == 0 && !is_needed) return std::nullopt;
    check_shape(fields.inputs(*position), inputs()[input], bytes.left());
    return bytes;
  };
  if (const auto bytes = bytes_of(kEventId)) request.label = read_event_id(*bytes);
  if (auto bytes = bytes_of(kBeamSpot)) {
    const auto [x, y, z] = read_value<std::array<float, 3>>(*bytes);
    request.event.beam_spot = BeamSpot{x, y, z};
  }
  if (const auto bytes = bytes_of(kRegions)) read_regions(*bytes, request);
  if (auto bytes = bytes_of(kStopAfterHits))
    request.event.products.stop_after_hits = read_value<std::uint8_t>(*bytes) != 0;
  std::optional<PieceReader> from_beam_spot = bytes_of(kFromBeamSpot);
  request.hits.from_beam_spot = from_beam_spot && read_value<std::uint8_t>(*from_beam_spot) != 0;
  bool has_hits = false;
  // A column that is left out stays empty. The engine refuses that, unless the column is optional.
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    if (auto bytes = bytes_of(kFromBeamSpot + column.number)) {
      bytes->append_to(column.value(request.hits));
      has_hits = true;
    }
  });
  if (has_hits) request.event.hits = request.hits.view();
  const std::optional<PieceReader> raw = bytes_of(kRaw);
  if (!raw && !has_hits) throw Error("the input `raw` is missing");
  if (raw) read_raw(*raw, request);
}

void choose_outputs(const ModelInferRequest& fields, const Model& model, Request& request) {
  std::vector<std::size_t>& chosen = request.kserve.outputs;
  for (const auto& given : fields.outputs()) {
    const std::size_t output = place_of(given.name(), outputs(), "output");
    if (std::ranges::count(chosen, output) > 0) {
      throw Error(fmt::format("the output `{}` is asked for twice", given.name()));
    }
    expect_no_parameters(given);
    chosen.push_back(output);
  }
  if (chosen.empty()) chosen = model.listed_outputs;
  const auto is_status = [](std::size_t place) { return outputs()[place].name == "status"; };
  if (model.is_for_sonic && std::ranges::none_of(chosen, is_status)) {
    throw Error(
        fmt::format("a request to `{}` must ask for the output `status`, which tells a refused event from an empty one",
                    model.name));
  }
  bool reads_five_hits = false;
  bool reads_all_hits = false;
  for (const std::size_t place : chosen) {
    const Output& output = outputs()[place];
    if (output.needs != nullptr) request.event.products.*output.needs = true;
    request.event.products.track_details |= output.needs_track_details;
    reads_five_hits |= output.stops_at_five_hits;
    reads_all_hits |= output.listing.only_for_long_tracks;
  }
  // Only a client that would take the first five hits of a track for all must be kept from longer tracks.
  request.event.products.long_tracks = reads_all_hits || !reads_five_hits;
  request.kserve.reports_status = model.is_for_sonic;
}

std::uint64_t time_budget_us(const ModelInferRequest& fields) {
  const auto found = fields.parameters().find("timeout");
  if (found == fields.parameters().end()) return 0;
  const inference::InferParameter& timeout = found->second;
  if (timeout.has_uint64_param()) return timeout.uint64_param();
  if (timeout.has_int64_param() && timeout.int64_param() >= 0) return timeout.int64_param();
  throw Error("the parameter `timeout` must be a whole number of microseconds, 0 or more");
}

}  // namespace

void InferCodec::decode(PieceReader message, Request& request) const {
  request.label = {};
  request.preset.reset();
  request.event = {};
  request.fragments.clear();
  request.regions.clear();
  request.copies.clear();
  request.hits.clear();
  request.kserve = {};

  std::string head;
  Contents contents;
  ModelInferRequest fields;
  // This reads all that the form of the response depends on.
  const auto read_head = [&] {
    // What a failed parse leaves behind may not be UTF-8, and would break the client's stream.
    kPicker.expect_to_parse(fields.ParseFromString(head));
    request.kserve.id = fields.id();
    const std::shared_ptr<const Model> model = models_.find(fields.model_name(), fields.model_version());
    request.kserve.model = model->name;
    request.preset = model->preset;
    choose_outputs(fields, *model, request);
  };
  try {
    kPicker.pick(message, ModelInferRequest::kRawInputContentsFieldNumber, head, [&](PieceReader content) {
      if (contents.count < kInputs) contents.first[contents.count] = content;
      ++contents.count;
    });
  } catch (const Error&) {
    try {
      read_head();
    } catch (const Error&) {
      // The first fault is the one to report.
    }
    throw;
  }
  try {
    read_head();
  } catch (const NotFound&) {
    request.kserve.not_found = true;
    throw;
  }
  read_inputs(fields, contents, request);
  request.time_budget_us = time_budget_us(fields);
}

}  // namespace pixeltrack::kserve
