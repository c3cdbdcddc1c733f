#include "client/local/cpu_comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/registry.h"
#include "client/local/event_loop.h"
#include "client/local/event_setups.h"
#include "engine/model/columns.h"

namespace pixeltrack {
namespace {

/// `==` takes -0 for 0, and a struct's padding may hold anything. So the bytes are compared column by column.
template <class Table, class Row>
bool same_bits(const Table& table, const Row& a, const Row& b) {
  bool same = a == b;
  columns::for_each(table.all(), [&](const auto& column) {
    if constexpr (columns::kIsStored<decltype(column)>) {
      same = same && std::ranges::equal(std::as_bytes(std::span(&column.value(a), 1)),
                                        std::as_bytes(std::span(&column.value(b), 1)));
    }
  });
  return same;
}

template <class Table, class Row>
std::optional<std::string> first_difference_in(const char* name, const Table& table, const std::vector<Row>& a,
                                               const std::vector<Row>& b) {
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(),
                                          [&](const Row& x, const Row& y) { return same_bits(table, x, y); });
  if (in_a == a.end() && in_b == b.end()) return std::nullopt;
  return fmt::format("{} {}", name, in_a - a.begin());
}

}  // namespace

std::optional<std::string> first_difference(const Result& result, const Result& expected) {
  if (result.status != expected.status) return "the status";
  if (result.faults != expected.faults || result.fed_errors != expected.fed_errors) return "the faults";
  if (result.pixels != expected.pixels) return "the pixels";
  if (auto hit = first_difference_in("hit", columns::kHits, result.hits, expected.hits)) return hit;
  if (auto track = first_difference_in("track", columns::kTracks, result.tracks, expected.tracks)) return track;
  if (auto vertex = first_difference_in("vertex", columns::kVertices, result.vertices, expected.vertices)) {
    return vertex;
  }
  if (result.counts != expected.counts || result.layer_hits != expected.layer_hits) return "the counts";
  return std::nullopt;
}

std::vector<Result> results_on_cpu(const InputEvents& input, Products products, const StandaloneOptions& options,
                                   Settings settings) {
  settings.runtime.backend = "cpu";
  const Backends backends = open_backends(settings);
  Scheduler scheduler(backends, {});
  const EventSetups setups(Catalogue(backends, settings), input, options.time);
  const std::span<const Event> events = input.views();
  const LoopPlan once = {.events = events.size(),
                         .in_flight = scheduler.capacity(),
                         .products = products,
                         .beam_spot = options.beam_spot,
                         .prepare = std::bind_front(&EventSetups::prepare, &setups)};
  std::vector<Result> results(events.size());
  run_event_loop(scheduler, events, once,
                 [&](std::uint64_t event, const Job& job) { results[event - 1] = job.result; });
  return results;
}

}  // namespace pixeltrack
