#include "server/detector_metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <vector>

#include "engine/monitor/monitor.h"
#include "engine/phase1/cms_errors.h"

namespace pixeltrack {
namespace {

/// The monitor keeps the numbers, so a page is written straight from those, without a registry.
class DetectorPage {
 public:
  void start_counter(const char* metric, const char* help) {
    families_.push_back({metric, help, prometheus::MetricType::Counter, {}});
  }
  void start_gauge(const char* metric, const char* help) {
    families_.push_back({metric, help, prometheus::MetricType::Gauge, {}});
  }
  /// Adds a series to the metric that was started last.
  void add(std::vector<prometheus::ClientMetric::Label> labels, double value) {
    prometheus::ClientMetric& series = families_.back().metric.emplace_back();
    series.label = std::move(labels);
    series.counter.value = series.gauge.value = value;
  }

  std::string text() {
    std::erase_if(families_, [](const prometheus::MetricFamily& family) { return family.metric.empty(); });
    return prometheus::TextSerializer().Serialize(families_);
  }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

/// Every series is there from the start, since Prometheus's `rate` misses the first step of a series that is new.
void add_totals(const Monitor::Totals& totals, DetectorPage& page) {
  const auto by_fed = [&](const char* metric, const char* help, const Monitor::ByFed& sums) {
    page.start_counter(metric, help);
    for (const std::uint32_t fed : totals.feds) page.add({{"fed", std::to_string(fed)}}, sums[fed - kFirstFed]);
  };
  by_fed("pixeltrack_fed_words_total", "Payload words that the FED has sent.", totals.words);
  by_fed("pixeltrack_fed_silent_events_total", "Events in which the FED was expected, and sent nothing.",
         totals.silent_events);
  by_fed("pixeltrack_fed_disabled_links_total", "Words by which the FED says that it has disabled a link.",
         totals.disabled_links);

  page.start_counter("pixeltrack_faults_total", "Faulty fragments and words in the raw data, disabled links aside.");
  for (int type = 0; type < kFaultTypes; ++type) {
    const std::string type_name(name(static_cast<FaultType>(type)));
    page.add({{"fed", "none"}, {"type", type_name}}, 0);  // so that the metric exists without any FED too
    for (const std::uint32_t fed : totals.feds)
      page.add({{"fed", std::to_string(fed)}, {"type", type_name}}, totals.faults[fed - kFirstFed][type]);
  }
  page.start_counter("pixeltrack_cms_errors_total", "Errors in the raw data, by CMS's number for their type.");
  for (const cms_error::Meaning& meaning : cms_error::kMeanings)
    page.add({{"type", std::to_string(meaning.type)}}, totals.errors[meaning.type]);
  page.start_counter("pixeltrack_layer_hits_total", "Hits on the layer.");
  for (std::size_t layer = 0; layer < totals.layer_hits.size(); ++layer)
    page.add({{"layer", std::to_string(layer)}}, totals.layer_hits[layer]);
}

void add_modules(const Monitor::Recent& recent, DetectorPage& page) {
  const std::vector<ModuleVerdict> verdicts = judge_modules(recent.modules);
  page.start_gauge("pixeltrack_modules", "Modules, by their state in the recent lumisections.");
  for (int number = 0; number < kModuleStates; ++number) {
    const auto state = static_cast<ModuleState>(number);
    page.add({{"state", std::string(name(state))}}, std::ranges::count(verdicts, state, &ModuleVerdict::state));
  }
}

/// Without a fit these series are absent, since any number would pass for a measurement.
void add_beam(const Monitor::Beam& beam, DetectorPage& page) {
  page.start_gauge("pixeltrack_beam_spot_tracks", "Tracks in the fit of the beam spot; 0 if there is no fit.");
  page.add({}, beam.fit ? beam.fit->tracks : 0);
  if (!beam.fit) return;
  const auto by_axis = [&](const char* metric, const char* help,
                           std::initializer_list<std::pair<const char*, float>> values) {
    page.start_gauge(metric, help);
    for (const auto& [axis, value] : values) page.add({{"axis", axis}}, value);
  };
  const BeamSpot& spot = beam.fit->spot;
  const BeamSpot& errors = beam.fit->errors;
  by_axis("pixeltrack_beam_spot_position_cm", "The fitted beam spot.", {{"x", spot.x}, {"y", spot.y}, {"z", spot.z}});
  by_axis("pixeltrack_beam_spot_offset_cm", "The fitted position less the one that is assumed.",
          {{"x", spot.x - beam.assumed.x}, {"y", spot.y - beam.assumed.y}, {"z", spot.z - beam.assumed.z}});
  by_axis("pixeltrack_beam_spot_error_cm", "The statistical error of the fitted position.",
          {{"x", errors.x}, {"y", errors.y}, {"z", errors.z}});
  by_axis("pixeltrack_beam_spot_slope", "The fitted dx/dz and dy/dz.", {{"x", spot.dx_dz}, {"y", spot.dy_dz}});
  by_axis("pixeltrack_beam_spot_width_cm", "The fitted standard deviation of the collisions' positions.",
          {{"z", spot.sigma_z}});
  if (!beam.fit->has_widths()) return;
  page.add({{"axis", "x"}}, spot.sigma_x);
  page.add({{"axis", "y"}}, spot.sigma_y);
}

}  // namespace

std::string detector_metrics_page(const Monitor& monitor) {
  DetectorPage page;
  add_totals(monitor.totals(), page);
  add_modules(monitor.recent(), page);
  add_beam(monitor.beam(), page);
  return page.text();
}

}  // namespace pixeltrack
