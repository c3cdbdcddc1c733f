#include "server/grpc_server.h"

#include <fmt/format.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/io/settings_file.h"
#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.grpc.pb.h"
#include "proto/transport.h"
#include "server/calls.h"

namespace pixeltrack {
namespace {

using Api = v1::Reconstruction;
using ServiceBase = Api::WithRawCallbackMethod_Reconstruct<
    Api::WithRawCallbackMethod_ReconstructStream<Api::WithCallbackMethod_GetInfo<Api::Service>>>;

class Service final : public ServiceBase {
 public:
  Service(Calls& calls, v1::GetInfoReply info) : calls_(calls), info_(std::move(info)) {}

  grpc::ServerUnaryReactor* Reconstruct(grpc::CallbackServerContext* /*context*/, const grpc::ByteBuffer* request,
                                        grpc::ByteBuffer* reply) override {
    return calls_.start_unary(*request, *reply);
  }

  StreamReactor* ReconstructStream(grpc::CallbackServerContext* /*context*/) override { return calls_.start_stream(); }

  grpc::ServerUnaryReactor* GetInfo(grpc::CallbackServerContext* context, const v1::GetInfoRequest* /*request*/,
                                    v1::GetInfoReply* reply) override {
    *reply = info_;
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }

 private:
  Calls& calls_;
  v1::GetInfoReply info_;
};

CallLimits call_limits(const ServerSettings& settings, const Scheduler& scheduler) {
  // Enough that one stream keeps every thread busy while replies and new requests are on their way.
  const int automatic = std::max({8, 4 * scheduler.threads(), 2 * scheduler.capacity()});
  return {.unary_calls = settings.max_unary_calls,
          .streams = settings.max_streams,
          .events_per_stream = settings.max_events_per_stream > 0 ? settings.max_events_per_stream : automatic};
}

v1::GetInfoReply describe(const Settings& settings, const Backends& backends, const Scheduler& scheduler) {
  std::vector<std::string> names;
  std::vector<std::string> devices;
  for (const auto& backend : backends) {
    if (names.empty() || names.back() != backend->name()) names.push_back(backend->name());
    devices.push_back(backend->device());
  }
  v1::GetInfoReply info;
  info.set_version(PIXELTRACK_VERSION);
  info.set_backend(fmt::format("{}", fmt::join(names, ",")));
  info.set_device(fmt::format("{}", fmt::join(devices, "; ")));
  info.set_threads(scheduler.threads());
  info.set_max_events_per_stream(call_limits(settings.server, scheduler).events_per_stream);
  info.set_max_request_bytes(settings.server.max_request_bytes);
  info.set_settings(format_settings(settings));
  return info;
}

}  // namespace

void route_grpc_log() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    spdlog::log(entry->severity == GPR_LOG_SEVERITY_ERROR ? spdlog::level::err : spdlog::level::info, "gRPC: {}",
                entry->message);
  });
}

struct GrpcServer::State {
  State(const Settings& settings, const Backends& backends, Metrics& metrics, const OnFault& on_fault)
      : scheduler(backends, {.threads = settings.server.threads,
                             .batch_wait_ms = settings.runtime.batch_wait_ms,
                             .on_batch = [&metrics](std::size_t backend,
                                                    std::size_t events) { metrics.batch_done(backend, events); },
                             .on_fault =
                                 [this, on_fault](const std::string& cause) {
                                   const std::lock_guard started(starting);
                                   server->GetHealthCheckService()->Shutdown();
                                   if (on_fault) on_fault(cause);
                                 }}),
        dispatcher(scheduler, metrics, settings.server.max_request_bytes),
        calls(dispatcher, metrics, call_limits(settings.server, scheduler)),
        service(calls, describe(settings, backends, scheduler)),
        drain_time(static_cast<std::int64_t>(settings.server.drain_seconds * 1000)) {}

  Scheduler scheduler;
  Dispatcher dispatcher;
  Calls calls;
  Service service;
  std::chrono::milliseconds drain_time;
  Address address;
  std::mutex starting;  ///< a call can come before `server` is set
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(const Address& address, const Settings& settings, const Backends& backends, Metrics& metrics,
                       const OnFault& on_fault)
    : state_(std::make_unique<State>(settings, backends, metrics, on_fault)) {
  turn_off_lock_tracking();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  state_->address = address;
  builder.AddListeningPort(address.text(), grpc::InsecureServerCredentials(), &state_->address.port);
  // Otherwise a second server would share the port in silence.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // The dispatcher applies the limit, as the status of one event. gRPC's would end the stream.
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterService(&state_->service);

  const std::lock_guard starting(state_->starting);
  state_->server = builder.BuildAndStart();
  if (!state_->server) throw Error(fmt::format("cannot listen for gRPC on `{}`; the log says why.", address.text()));
  state_->server->GetHealthCheckService()->SetServingStatus(Api::service_full_name(), true);
}

GrpcServer::~GrpcServer() {
  const auto deadline = std::chrono::system_clock::now() + state_->drain_time;
  state_->server->GetHealthCheckService()->Shutdown();
  // The listener stays open meanwhile: once gRPC shuts down, it cancels new calls, and clients do not retry those.
  state_->calls.drain(state_->drain_time);
  state_->server->Shutdown(deadline);
  // A worker may still be on its way out of gRPC after the last reply.
  state_->scheduler.wait();
}

Address GrpcServer::address() const {
  return state_->address;
}

int GrpcServer::threads() const {
  return state_->scheduler.threads();
}

}  // namespace pixeltrack
