// The metrics of the detector and the beam. docs/monitoring.md lists them.
#pragma once

#include <string>

namespace pixeltrack {

class Monitor;

/// Their part of /metrics, in Prometheus's format.
std::string detector_metrics_page(const Monitor& monitor);

}  // namespace pixeltrack
