#include "tests/support/engine.h"

#include <algorithm>
#include <cstring>

#include "backends/registry.h"
#include "data/nominal_detector.h"
#include "engine/model/results.h"
#include "engine/settings/settings_file.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

template <class Row>
void note_difference(const char* name, const std::vector<Row>& a, const std::vector<Row>& b, std::string& notes) {
  // The rows' padding is all at their ends, and == alone takes -0 for 0.
  constexpr std::size_t kBytes = std::is_same_v<Row, Track>    ? offsetof(Track, hit_count)
                                 : std::is_same_v<Row, Hit>    ? offsetof(Hit, z) + sizeof(float)
                                 : std::is_same_v<Row, Vertex> ? sizeof(Vertex)
                                                               : 0;
  const auto same = [](const Row& x, const Row& y) {
    return x == y && std::equal(reinterpret_cast<const char*>(&x), reinterpret_cast<const char*>(&x) + kBytes,
                                reinterpret_cast<const char*>(&y));
  };
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), same);
  if (in_a == a.end() && in_b == b.end()) return;
  notes += std::string(name) + " differ from row " + std::to_string(in_a - a.begin()) + " on, of " +
           std::to_string(a.size()) + " and " + std::to_string(b.size()) + "; ";
}

}  // namespace

const Conditions& nominal() {
  static const Conditions conditions = sim::nominal_conditions();
  return conditions;
}

RawEvent simulate(const sim::SimulationSettings& settings, std::uint64_t event_number) {
  return sim::Simulator(nominal(), settings).simulate(event_number).raw;
}

Settings cpu_settings() {
  Settings settings;
  settings.runtime.backend = "cpu";
  return settings;
}

ReconstructionSettings shipped_preset(const std::string& name) {
  return read_settings(source_path("config/" + name + ".toml")).reconstruction;
}

Engine::Engine(const Conditions& conditions, const Settings& settings)
    : backend_(make_backend(conditions, settings)), worker_(backend_->make_worker()) {}

Result Engine::operator()(const RawEvent& raw, Products products) const {
  const Event event = {.fragments = raw.fragments(), .products = products};
  return batch({&event, 1}).front();
}

std::vector<Result> Engine::batch(std::span<const Event> events) const {
  std::vector<Result> results(events.size());
  std::vector<Work> work;
  for (std::size_t i = 0; i < events.size(); ++i) work.push_back({&events[i], &results[i]});
  worker_->reconstruct(work);
  return results;
}

Result empty_result(const Conditions& conditions) {
  Result result;
  result.beam_spot = conditions.beam_spot;
  result.field = MethodSettings().field;
  result.layer_hits.resize(conditions.detector.layer_count());
  return result;
}

Result result_of_no_fragments() {
  Result result = empty_result();
  result.silent_feds = nominal().readout->feds;
  return result;
}

testing::AssertionResult identical(const Result& a, const Result& b) {
  std::string notes;
  if (a.status != b.status || a.message != b.message) {
    notes = std::string(name(a.status)) + " (" + a.message + ") against " + std::string(name(b.status)) + " (" +
            b.message + "); ";
  }
  if (a.counts != b.counts || a.layer_hits != b.layer_hits) notes += "the counts differ; ";
  if (a.beam_spot != b.beam_spot || a.field != b.field) notes += "the frames differ; ";
  note_difference("hits on tracks", a.track_hits, b.track_hits, notes);
  note_difference("positions of vertices", a.vertex_positions, b.vertex_positions, notes);
  note_difference("faults", a.faults, b.faults, notes);
  note_difference("errors of FEDs", a.fed_errors, b.fed_errors, notes);
  note_difference("silent FEDs", a.silent_feds, b.silent_feds, notes);
  note_difference("hits of long tracks", a.long_hits, b.long_hits, notes);
  note_difference("pixels", a.pixels, b.pixels, notes);
  note_difference("hits", a.hits, b.hits, notes);
  note_difference("tracks", a.tracks, b.tracks, notes);
  note_difference("vertices", a.vertices, b.vertices, notes);
  return notes.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << notes;
}

}  // namespace pixeltrack::test
