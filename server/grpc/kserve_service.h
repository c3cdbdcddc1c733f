// The calls of inference.GRPCInferenceService that carry no events.
#pragma once

#include <memory>

#include "server/grpc/calls.h"
#include "server/kserve/models.h"
#include "server/metrics.h"

namespace grpc {
class Service;
}

namespace pixeltrack::kserve {

/// All three must outlive the service.
std::unique_ptr<grpc::Service> make_service(const Models& models, const Metrics& metrics, const Calls& calls);

}  // namespace pixeltrack::kserve
