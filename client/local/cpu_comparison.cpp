#include "client/local/cpu_comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "backends/registry.h"
#include "client/local/event_loop.h"
#include "engine/catalogue/catalogue.h"

namespace pixeltrack {
namespace {

// `==` takes -0 for 0, and padding may hold anything. So a record's run of floats is compared as bytes, and the rest
// by value.

bool same_bytes(const void* a, const void* b, std::size_t bytes) {
  return std::memcmp(a, b, bytes) == 0;
}

bool same_bits(const Hit& a, const Hit& b) {
  return a == b && same_bytes(&a, &b, offsetof(Hit, z) + sizeof(Hit::z));
}
bool same_bits(const Track& a, const Track& b) {
  return a == b && same_bytes(&a, &b, offsetof(Track, hits));
}
bool same_bits(const Vertex& a, const Vertex& b) {
  return a == b && same_bytes(&a, &b, offsetof(Vertex, pt2) + sizeof(Vertex::pt2));
}

template <class Record>
std::optional<std::string> first_difference_in(const char* name, const std::vector<Record>& a,
                                               const std::vector<Record>& b) {
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(),
                                          [](const Record& x, const Record& y) { return same_bits(x, y); });
  if (in_a == a.end() && in_b == b.end()) return std::nullopt;
  return fmt::format("{} {}", name, in_a - a.begin());
}

}  // namespace

std::optional<std::string> first_difference(const Result& result, const Result& expected) {
  if (result.status != expected.status) return "the status";
  if (result.faults != expected.faults) return "the faults";
  if (result.pixels != expected.pixels) return "the pixels";
  if (auto hit = first_difference_in("hit", result.hits, expected.hits)) return hit;
  if (auto track = first_difference_in("track", result.tracks, expected.tracks)) return track;
  if (auto vertex = first_difference_in("vertex", result.vertices, expected.vertices)) return vertex;
  if (result.counts != expected.counts) return "the counts";
  return std::nullopt;
}

std::vector<Result> results_on_cpu(std::span<const RawEvent> events, Products products,
                                   const StandaloneOptions& options, Settings settings) {
  settings.runtime.backend = "cpu";
  const Backends backends = open_backends(settings);
  Scheduler scheduler(backends, {});
  const LoopPlan once = {.events = events.size(),
                         .in_flight = scheduler.capacity(),
                         .products = products,
                         .beam_spot = options.beam_spot,
                         .setup = Catalogue(backends, settings).find(0, options.time)};
  std::vector<Result> results(events.size());
  run_event_loop(scheduler, events, once,
                 [&](std::uint64_t event, const Result& result) { results[event - 1] = result; });
  return results;
}

}  // namespace pixeltrack
