#include "server/grpc/grpc_server.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/settings/settings_file.h"
#include "engine/system/memory_cap.h"
#include "pixeltrack/error.h"
#include "proto/batches.h"
#include "proto/transport.h"
#include "server/grpc/credentials.h"
#include "server/grpc/kserve_service.h"
#include "server/grpc/monitoring_service.h"
#include "server/grpc/services.h"
#include "server/self_check.h"

namespace pixeltrack {
namespace {

ServerSettings with_window(ServerSettings settings, const Scheduler& scheduler) {
  // Enough that one stream keeps every thread busy while replies and new requests are on their way.
  const int automatic = std::max({8, 4 * scheduler.threads(), 2 * scheduler.capacity()});
  if (settings.max_events_per_stream == 0) settings.max_events_per_stream = automatic;
  return settings;
}

/// The most memory to share with one client: a request and a reply at pile-up 200 for each event of a stream's window.
/// Only the pages that are used take memory.
std::size_t shared_bytes_per_client(const ServerSettings& settings) {
  constexpr std::size_t kBytesPerEvent = 4 << 20;
  return kBytesPerEvent * settings.max_events_per_stream;
}

v1::GetInfoReply describe(const Address& address, const Settings& settings, const Backends& backends,
                          const Scheduler& scheduler, const Catalogue& catalogue) {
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
  info.set_max_events_per_stream(with_window(settings.server, scheduler).max_events_per_stream);
  info.set_max_request_bytes(settings.server.max_request_bytes);
  // A batch is taken or refused as a whole, so it must be small beside the queue.
  info.set_max_batch_bytes(std::min<std::int64_t>(
      {kMaxBatchBytes, settings.server.max_request_bytes, settings.server.max_queued_bytes / 64}));
  info.set_shared_memory(address.is_unix() && settings.server.max_shared_bytes > 0);
  info.set_settings(format_settings(settings));
  for (const Preset& preset : catalogue.presets()) info.add_presets(preset.name);
  if (std::ranges::any_of(catalogue.sets(), &ConditionsSet::has_readout)) info.add_inputs(kRawInput);
  info.add_inputs(kHitInput);
  list_options(info);
  list_offer(catalogue, info);
  for (const ConditionsSet& set : catalogue.sets()) {
    if (std::count(info.detectors().begin(), info.detectors().end(), set.detector) == 0)
      info.add_detectors(set.detector);
  }
  return info;
}

int to_milliseconds(float seconds) {
  return static_cast<int>(seconds * 1000);
}

Listener::Limits listener_limits(const ServerSettings& settings) {
  constexpr std::uint64_t kSlack = 4 << 20;
  const std::uint64_t per_call = 2 * static_cast<std::uint64_t>(settings.max_request_bytes) + kSlack;
  return {.connections = static_cast<std::size_t>(settings.max_connections),
          .bytes_per_call = per_call,
          .bytes = std::max<std::uint64_t>(per_call, settings.max_queued_bytes / 2),
          .window_bytes = settings.adaptive_windows ? 32U << 20 : 64U << 10,  // the most that gRPC grants
          .unacknowledged_ms = 2 * to_milliseconds(settings.keepalive_seconds)};
}

void bound_buffers(const ServerSettings& settings, grpc::ServerBuilder& builder) {
  // The dispatcher applies the limit, as the status of one event. gRPC's would end the stream, and saves no memory.
  builder.SetMaxReceiveMessageSize(-1);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  // gRPC can probe a connection's bandwidth and delay, and widen its flow-control window to match. A stream that is not
  // being read can then send 4 MiB and more ahead, in place of 64 KiB.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, settings.adaptive_windows ? 1 : 0);
  // A request arrives in pieces, which end with each HTTP/2 frame. A fragment that lies across two pieces is copied.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  // Pieces also end with each read buffer. Those stay small, as a few unread bytes keep a whole buffer alive.
  builder.AddChannelArgument(GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, 256 << 10);
  // Calls beyond gRPC's limit would wait in the client, where no metric shows them. So this lies above our own limits.
  const int calls = settings.max_streams + settings.max_unary_calls + max_waiting_calls(settings) + 64;
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, calls);
  // The last resort, beyond which gRPC cancels any calls. So it lies above all that our own limits allow.
  constexpr std::size_t kBytesPerCallOrConnection = 256 << 10;
  constexpr int kReflectionThreads = 16;
  grpc::ResourceQuota quota;
  quota.Resize(settings.max_queued_bytes + 2 * listener_limits(settings).bytes +
               kBytesPerCallOrConnection * (calls + settings.max_connections));
  builder.SetResourceQuota(quota.SetMaxThreads(kReflectionThreads));
}

void keep_alive(const ServerSettings& settings, grpc::ServerBuilder& builder) {
  for (const char* time : {GRPC_ARG_KEEPALIVE_TIME_MS, GRPC_ARG_KEEPALIVE_TIMEOUT_MS}) {
    builder.AddChannelArgument(time, to_milliseconds(settings.keepalive_seconds));
  }
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 2 * to_milliseconds(settings.keepalive_seconds));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // 0 is no limit: either end may ping as it likes.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // This sends a GOAWAY, and lets the calls that are open go on for as long as they like.
  if (settings.max_connection_seconds > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               std::max(1, to_milliseconds(settings.max_connection_seconds)));
  }
}

}  // namespace

struct GrpcServer::State {
  State(const Address& address, const Access& first_access, const Settings& given, const Backends& all_backends,
        Metrics& all_metrics, const OnFault& on_fault)
      : settings(given),
        access(first_access),
        backends(all_backends),
        metrics(all_metrics),
        scheduler(backends,
                  {.threads = settings.server.threads,
                   .batch_wait_ms = settings.runtime.batch_wait_ms,
                   .on_batch = [this](std::size_t backend, std::size_t events) { metrics.batch_done(backend, events); },
                   .on_fault =
                       [this, on_fault](const std::string& cause) {
                         stop_being_ready();
                         if (on_fault) on_fault(cause);
                       }}),
        dispatcher(backends, scheduler, metrics, settings),
        memories(settings.server.max_shared_bytes, shared_bytes_per_client(with_window(settings.server, scheduler)),
                 metrics),
        calls(dispatcher, memories, metrics, with_window(settings.server, scheduler)),
        listener(address, listener_limits(settings.server), memories, metrics) {}

  void stop_being_ready() const {
    metrics.set_ready(false);
    server->GetHealthCheckService()->Shutdown();
  }

  void set_health(bool serving) const {
    for (const char* service : {"", v1::Reconstruction::service_full_name(), "inference.GRPCInferenceService"}) {
      server->GetHealthCheckService()->SetServingStatus(service, serving);
    }
  }

  void publish_info() {
    metrics.set_certificate_expiry(access.expiry);
    info_service.set_info(describe(listener.address(), settings, backends, scheduler, *dispatcher.catalogue()));
  }

  Settings settings;
  Access access;
  const Backends& backends;
  Metrics& metrics;
  Scheduler scheduler;
  Dispatcher dispatcher;
  SharedMemories memories;
  Calls calls;
  Listener listener;
  Credentials credentials{access, [this] { metrics.call_refused(Refusal::kUnauthenticated); }};
  kserve::Models models{settings};
  EventService event_service{calls, listener, models};
  InfoService info_service{dispatcher, metrics};
  std::unique_ptr<grpc::Service> kserve_service = kserve::make_service(models, metrics, calls);
  std::unique_ptr<grpc::Service> monitoring_service = make_monitoring_service(metrics.monitor());
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(const Address& address, const Access& access, const Settings& settings, const Backends& backends,
                       Metrics& metrics, const OnFault& on_fault)
    : state_(std::make_unique<State>(address, access, settings, backends, metrics, on_fault)) {
  const SelfCheck self_check(state_->listener.address());
  state_->scheduler.warm_up();
  state_->publish_info();
  // The workers' threads start only with the first events.
  exit_if_memory_is_used_up(threads_of_grpc() + threads());
  turn_off_lock_tracking();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  bound_buffers(settings.server, builder);
  keep_alive(settings.server, builder);
  builder.RegisterService(&state_->info_service);
  builder.RegisterService(state_->kserve_service.get());
  builder.RegisterService(state_->monitoring_service.get());
  builder.RegisterCallbackGenericService(&state_->event_service);
  const std::shared_ptr acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, state_->credentials.for_grpc());
  state_->server = builder.BuildAndStart();
  if (!state_->server) throw Error("gRPC does not start; the log says why.");

  state_->set_health(false);
  metrics.watch(&state_->scheduler);
  state_->listener.start([acceptor, is_unix = address.is_unix(), server = state_->server.get(),
                          listening = state_->listener.descriptor()](int descriptor) {
    // The acceptor would give all clients of a Unix socket the same name. In gRPC 1.51 this names each by its
    // descriptor.
    if (is_unix) return grpc::AddInsecureChannelFromFd(server, descriptor);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.listener_fd = listening;  // without it, gRPC 1.83 never reads the connection
    connection.fd = descriptor;
    acceptor->HandleNewConnection(&connection);
  });
  try {
    self_check.call(access.has_tls(), std::chrono::seconds(30));
  } catch (const Error&) {
    stop();
    throw;
  }
  metrics.set_ready(true);
  state_->set_health(true);
}

GrpcServer::~GrpcServer() {
  stop();
}

void GrpcServer::stop_being_ready() {
  state_->stop_being_ready();
}

void GrpcServer::stop() {
  using std::chrono::milliseconds;
  const auto deadline = Calls::Clock::now() + milliseconds(to_milliseconds(state_->settings.server.drain_seconds));
  state_->stop_being_ready();
  // The port stays open meanwhile, so that new calls are told why they are refused.
  state_->calls.drain(deadline);
  state_->listener.stop(deadline);
  // `Shutdown` waits until clients hang up, which an idle client may not do for seconds. So it gets only the time that
  // recent replies need to arrive.
  const auto now = Calls::Clock::now();
  const auto end =
      std::max(now + milliseconds(100), std::min(deadline, state_->calls.last_reply() + milliseconds(1000)));
  state_->server->Shutdown(std::chrono::system_clock::now() + (end - now));
  // A worker may still be on its way out of gRPC after the last reply.
  state_->scheduler.wait();
  state_->metrics.watch(nullptr);
}

void GrpcServer::reload(const Settings& settings, const Access& access, const FileStamps& stamps) {
  state_->access.expect_same_kind(access);
  state_->dispatcher.reload(settings, stamps);
  state_->models.offer(settings);
  state_->credentials.replace(access);
  state_->access = access;
  state_->settings = settings;
  state_->publish_info();
}

const Settings& GrpcServer::settings() const {
  return state_->settings;
}

std::vector<ConditionsSet> GrpcServer::conditions() const {
  return state_->dispatcher.catalogue()->sets();
}

Address GrpcServer::address() const {
  return state_->listener.address();
}

int GrpcServer::threads() const {
  return state_->scheduler.threads();
}

}  // namespace pixeltrack
