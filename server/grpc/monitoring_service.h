// The service of monitoring.proto: what the server has seen of the detector and the beam.
#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace pixeltrack {

class Monitor;

/// The monitor must outlive the service.
std::unique_ptr<grpc::Service> make_monitoring_service(const Monitor& monitor);

}  // namespace pixeltrack
