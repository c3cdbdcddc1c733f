// The services of the gRPC port, apart from gRPC's own.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "pixeltrack/v1/reconstruction.grpc.pb.h"
#include "proto/transport.h"
#include "server/grpc/calls.h"
#include "server/grpc/grpc_bytes.h"
#include "server/kserve/infer_codec.h"

namespace pixeltrack {

/// Serves the calls that carry events, those of our own API and KServe's.
class EventService final : public grpc::CallbackGenericService {
 public:
  EventService(Calls& calls, Listener& listener, const kserve::Models& models)
      : calls_(calls), listener_(listener), infer_(models, false), stream_infer_(models, true) {}

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto method = methods_.find(context->method());
    if (method == methods_.end()) return CallbackGenericService::CreateReactor(context);
    return calls_.start(*context, method->second, listener_.peer(context->peer()));
  }

 private:
  Calls& calls_;
  Listener& listener_;
  const kserve::InferCodec infer_;
  const kserve::InferCodec stream_infer_;
  const std::map<std::string, Method> methods_ = {
      {"/pixeltrack.v1.Reconstruction/Reconstruct", {.codec = native_codec(), .unary = true}},
      {kStreamMethod, {.codec = native_codec(), .unary = false}},
      {kBatchesMethod, {.codec = native_codec(), .unary = false, .batches = true}},
      {"/inference.GRPCInferenceService/ModelInfer", {.codec = infer_, .unary = true}},
      {"/inference.GRPCInferenceService/ModelStreamInfer", {.codec = stream_infer_, .unary = false}}};
};

using NativeApi = v1::Reconstruction;
using WithoutEventCalls = NativeApi::WithGenericMethod_Reconstruct<NativeApi::WithGenericMethod_ReconstructStream<
    NativeApi::WithGenericMethod_ReconstructBatches<NativeApi::Service>>>;

/// Lists the sets of conditions and the presets' hashes in a `GetInfoReply` or a `GetStatusReply`.
template <class Reply>
void list_offer(const Catalogue& catalogue, Reply& reply) {
  for (const ConditionsSet& set : catalogue.sets()) {
    v1::ConditionsSet& entry = *reply.add_conditions();
    entry.set_name(set.name);
    entry.set_hash(set.hash);
    entry.set_covers(set.covers);
  }
  for (const Preset& preset : catalogue.presets()) (*reply.mutable_preset_hashes())[preset.name] = preset.hash;
}

/// The other calls of pixeltrack.v1. They are raw, since a request may come compressed, and gRPC is told not to
/// inflate.
class InfoService final
    : public NativeApi::WithRawCallbackMethod_GetInfo<
          NativeApi::WithRawCallbackMethod_GetStatus<NativeApi::WithRawCallbackMethod_GetFeds<WithoutEventCalls>>> {
 public:
  InfoService(const Dispatcher& dispatcher, const Metrics& metrics) : dispatcher_(dispatcher), metrics_(metrics) {}

  void set_info(v1::GetInfoReply info) {
    const std::lock_guard lock(mutex_);
    info_ = std::move(info);
  }

  grpc::ServerUnaryReactor* GetInfo(grpc::CallbackServerContext* context, const grpc::ByteBuffer* /*request*/,
                                    grpc::ByteBuffer* reply) override {
    const std::lock_guard lock(mutex_);
    return finish(*context, info_, *reply);
  }

  grpc::ServerUnaryReactor* GetStatus(grpc::CallbackServerContext* context, const grpc::ByteBuffer* /*request*/,
                                      grpc::ByteBuffer* reply) override {
    const Metrics::Summary summary = metrics_.summary();
    v1::GetStatusReply status;
    status.set_ready(summary.ready);
    status.set_uptime_seconds(summary.uptime_seconds);
    status.set_open_streams(summary.open_streams);
    status.set_events_in_flight(summary.events_in_flight);
    status.mutable_events()->insert(summary.events.begin(), summary.events.end());
    list_offer(*dispatcher_.catalogue(), status);
    return finish(*context, status, *reply);
  }

  grpc::ServerUnaryReactor* GetFeds(grpc::CallbackServerContext* context, const grpc::ByteBuffer* request,
                                    grpc::ByteBuffer* reply) override {
    v1::GetFedsReply feds;
    const grpc::Status status = find_feds(*request, feds);
    return finish(*context, feds, *reply, status);
  }

 private:
  grpc::Status find_feds(const grpc::ByteBuffer& bytes, v1::GetFedsReply& reply) const {
    constexpr std::size_t kMaxBytes = 32 << 10;  // 256 regions take 9 kB
    const auto invalid = [](const char* cause) { return grpc::Status(grpc::StatusCode::INVALID_ARGUMENT, cause); };
    v1::GetFedsRequest request;
    if (!parse_query(bytes, kMaxBytes, request)) return invalid("the request is too large or is no GetFedsRequest");
    const std::shared_ptr<const Catalogue> catalogue = dispatcher_.catalogue();
    const std::optional<std::size_t> preset = catalogue->find_preset(request.preset());
    if (!preset) return invalid(kNoSuchPreset);
    const RunTime time = {request.run(), request.lumisection()};
    const std::shared_ptr<const NamedSetup> setup = catalogue->find(*preset, time);
    if (!setup) return {grpc::StatusCode::FAILED_PRECONDITION, catalogue->why_not_found(*preset, time)};
    std::vector<Region> regions;
    for (const v1::Region& region : request.regions()) regions.push_back(decode(region));
    try {
      const auto beam_spot = request.has_beam_spot() ? std::optional(decode(request.beam_spot())) : std::nullopt;
      for (const std::uint32_t fed : setup->region_map->feds_for(regions, beam_spot)) reply.add_feds(fed);
    } catch (const Error& error) {
      return invalid(error.what());
    }
    return grpc::Status::OK;
  }

  static grpc::ServerUnaryReactor* finish(grpc::CallbackServerContext& context,
                                          const google::protobuf::Message& message, grpc::ByteBuffer& reply,
                                          const grpc::Status& status = grpc::Status::OK) {
    reply = to_buffer(message);
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(status);
    return reactor;
  }

  const Dispatcher& dispatcher_;
  const Metrics& metrics_;
  std::mutex mutex_;
  v1::GetInfoReply info_;
};

}  // namespace pixeltrack
