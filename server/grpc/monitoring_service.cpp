#include "server/grpc/monitoring_service.h"

#include "engine/monitor/monitor.h"
#include "pixeltrack/v1/monitoring.grpc.pb.h"
#include "proto/messages.h"
#include "server/grpc/grpc_bytes.h"

namespace pixeltrack {
namespace {

static_assert(kModuleStates == v1::ModuleState_MAX);

void encode_window(const Monitor::Window& window, v1::Window& message) {
  message.set_run(window.run);
  message.set_first_lumisection(window.first_lumisection);
  message.set_last_lumisection(window.last_lumisection);
  message.set_events(window.events);
  message.set_seconds_since_last_event(window.since_last_event.count());
}

v1::GetDetectorReply detector_reply(const Monitor::Recent& recent) {
  v1::GetDetectorReply reply;
  reply.set_detector(recent.layout->name);
  encode_window(recent.window, *reply.mutable_window());
  reply.mutable_layer_hits()->Add(recent.layer_hits.begin(), recent.layer_hits.end());
  for (const std::uint32_t fed : recent.layout->feds) {
    v1::FedSums& sums = *reply.add_feds();
    sums.set_fed(fed);
    sums.set_words(recent.words[fed - kFirstFed]);
    sums.set_silent_events(recent.silent_events[fed - kFirstFed]);
  }
  for (const auto& [of, count] : recent.errors) {
    v1::ErrorSum& sum = *reply.add_errors();
    sum.set_fed(of[0]);
    sum.set_link(of[1]);
    sum.set_cms_type(of[2]);
    sum.set_count(count);
  }
  reply.set_module_events(recent.module_events);
  const std::vector<ModuleVerdict> verdicts = judge_modules(recent.modules);
  for (std::uint32_t module = 0; module < verdicts.size(); ++module) {
    const ModulePlace& place = recent.layout->modules[module];
    v1::ModuleSums& sums = *reply.add_modules();
    sums.set_module(module);
    sums.set_detector_id(place.detector_id);
    sums.set_layer(place.layer);
    sums.set_ring(place.ring);
    sums.set_fed(place.fed);
    sums.set_hits(recent.modules[module].hits);
    sums.set_expected_hits(verdicts[module].expected_hits);
    sums.set_state(static_cast<v1::ModuleState>(static_cast<int>(verdicts[module].state) + 1));
  }
  return reply;
}

v1::GetBeamSpotReply beam_spot_reply(const Monitor::Beam& beam) {
  v1::GetBeamSpotReply reply;
  reply.set_detector(beam.detector);
  encode_window(beam.window, *reply.mutable_window());
  encode(beam.assumed, *reply.mutable_assumed());
  if (!beam.fit) return reply;
  encode(beam.fit->spot, *reply.mutable_fitted());
  encode(beam.fit->errors, *reply.mutable_errors());
  reply.set_tracks(beam.fit->tracks);
  reply.set_vertices(beam.fit->vertices);
  return reply;
}

using MonitoringApi = v1::Monitoring;

/// The calls are raw, since a request may come compressed, and gRPC is told not to inflate.
class MonitoringService final : public MonitoringApi::WithRawCallbackMethod_GetDetector<
                                    MonitoringApi::WithRawCallbackMethod_GetBeamSpot<MonitoringApi::Service>> {
 public:
  explicit MonitoringService(const Monitor& monitor) : monitor_(monitor) {}

  grpc::ServerUnaryReactor* GetDetector(grpc::CallbackServerContext* context, const grpc::ByteBuffer* /*request*/,
                                        grpc::ByteBuffer* reply) override {
    return answer(*context, *reply, [&] { return detector_reply(monitor_.recent()); });
  }

  grpc::ServerUnaryReactor* GetBeamSpot(grpc::CallbackServerContext* context, const grpc::ByteBuffer* /*request*/,
                                        grpc::ByteBuffer* reply) override {
    return answer(*context, *reply, [&] { return beam_spot_reply(monitor_.beam()); });
  }

 private:
  template <class MakeReply>
  static grpc::ServerUnaryReactor* answer(grpc::CallbackServerContext& context, grpc::ByteBuffer& reply,
                                          MakeReply make_reply) {
    grpc::Status status;
    try {
      reply = to_buffer(make_reply());
    } catch (const std::bad_alloc&) {
      status = {grpc::StatusCode::RESOURCE_EXHAUSTED, "out of memory"};
    }
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(status);
    return reactor;
  }

  const Monitor& monitor_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_monitoring_service(const Monitor& monitor) {
  return std::make_unique<MonitoringService>(monitor);
}

}  // namespace pixeltrack
