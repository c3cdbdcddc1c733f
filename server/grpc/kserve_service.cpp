#include "server/grpc/kserve_service.h"

#include <fmt/core.h>

#include <chrono>

#include "inference/inference.grpc.pb.h"
#include "server/grpc/grpc_bytes.h"

namespace pixeltrack::kserve {
namespace {

using Api = inference::GRPCInferenceService;
// Raw, since a request may come compressed, and gRPC is told not to inflate.
using RawService = Api::WithGenericMethod_ModelInfer<Api::WithGenericMethod_ModelStreamInfer<
    Api::WithRawCallbackMethod_ServerLive<Api::WithRawCallbackMethod_ServerReady<Api::WithRawCallbackMethod_ModelReady<
        Api::WithRawCallbackMethod_ServerMetadata<Api::WithRawCallbackMethod_ModelMetadata<
            Api::WithRawCallbackMethod_ModelConfig<Api::WithRawCallbackMethod_ModelStatistics<
                Api::WithRawCallbackMethod_RepositoryIndex<Api::Service>>>>>>>>>>;

constexpr std::size_t kMaxQueryBytes = 4096;

void set_duration(std::uint64_t count, Metrics::Duration total, inference::StatisticDuration& entry) {
  entry.set_count(count);
  entry.set_ns(static_cast<std::uint64_t>(total.count() * 1e9));
}

class InferenceService final : public RawService {
 public:
  InferenceService(const Models& models, const Metrics& metrics, const Calls& calls)
      : models_(models), metrics_(metrics), calls_(calls) {}

  // NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define QUERY(Name)                                                                                     \
  grpc::ServerUnaryReactor* Name(grpc::CallbackServerContext* context, const grpc::ByteBuffer* request, \
                                 grpc::ByteBuffer* response) override {                                 \
    return serve<inference::Name##Request, inference::Name##Response>(*context, *request, *response);   \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  QUERY(ServerLive)
  QUERY(ServerReady)
  QUERY(ModelReady)
  QUERY(ServerMetadata)
  QUERY(ModelMetadata)
  QUERY(ModelConfig)
  QUERY(ModelStatistics)
  QUERY(RepositoryIndex)
#undef QUERY

 private:
  template <class Query, class Response>
  grpc::ServerUnaryReactor* serve(grpc::CallbackServerContext& context, const grpc::ByteBuffer& request,
                                  grpc::ByteBuffer& bytes) const {
    grpc::Status status;
    try {
      if (Query query; parse_query(request, kMaxQueryBytes, query)) {
        Response response;
        answer(query, response);
        bytes = to_buffer(response);
      } else {
        status = {grpc::StatusCode::INVALID_ARGUMENT,
                  "the request is too large or is no " + std::string(query.GetTypeName())};
      }
    } catch (const NotFound& error) {
      status = {grpc::StatusCode::NOT_FOUND, error.what()};
    }
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(status);
    return reactor;
  }

  /// A server that lingers is not ready, but its models are: a job that a proxy sends here must still find them.
  bool models_are_ready() const {
    return !calls_.is_draining();
  }

  static void answer(const inference::ServerLiveRequest& /*query*/, inference::ServerLiveResponse& response) {
    response.set_live(true);
  }

  void answer(const inference::ServerReadyRequest& /*query*/, inference::ServerReadyResponse& response) const {
    response.set_ready(metrics_.summary().ready);
  }

  void answer(const inference::ModelReadyRequest& query, inference::ModelReadyResponse& response) const {
    try {
      models_.find(query.name(), query.version());
      response.set_ready(models_are_ready());
    } catch (const NotFound&) {
      response.set_ready(false);  // as Triton answers
    }
  }

  static void answer(const inference::ServerMetadataRequest& /*query*/, inference::ServerMetadataResponse& response) {
    response.set_name("pixeltrack");
    response.set_version(PIXELTRACK_VERSION);
    response.add_extensions("model_configuration");
    response.add_extensions("statistics");
  }

  void answer(const inference::ModelMetadataRequest& query, inference::ModelMetadataResponse& response) const {
    response = models_.find(query.name(), query.version())->metadata();
  }

  void answer(const inference::ModelConfigRequest& query, inference::ModelConfigResponse& response) const {
    *response.mutable_config() = models_.find(query.name(), query.version())->config();
  }

  void answer(const inference::ModelStatisticsRequest& query, inference::ModelStatisticsResponse& response) const {
    const std::shared_ptr<const std::vector<Model>> all = models_.all();
    std::vector<std::string> names;
    if (!query.name().empty()) names.push_back(query.name());
    // The two models of a preset share their statistics, so the list of all has each preset once.
    for (const Model& model : *all) {
      if (query.name().empty() && !model.is_for_sonic) names.push_back(model.name);
    }
    for (const std::string& name : names) {
      const Metrics::PresetTotals totals = metrics_.preset_totals(models_.find(name, query.version())->preset);
      inference::ModelStatistics& model = *response.add_model_stats();
      model.set_name(name);
      model.set_version(kModelVersion);
      model.set_last_inference(totals.last_event.time_since_epoch() / std::chrono::milliseconds(1));
      model.set_inference_count(totals.ok.events);
      model.set_execution_count(totals.ok.events);
      inference::InferStatistics& times = *model.mutable_inference_stats();
      set_duration(totals.ok.events, totals.ok.latency, *times.mutable_success());
      set_duration(totals.failed.events, totals.failed.latency, *times.mutable_fail());
      set_duration(totals.ok.events, totals.ok.waited, *times.mutable_queue());
      set_duration(totals.ok.events, totals.ok.latency - totals.ok.waited, *times.mutable_compute_infer());
      set_duration(totals.ok.events, {}, *times.mutable_compute_input());
      set_duration(totals.ok.events, {}, *times.mutable_compute_output());
    }
  }

  void answer(const inference::RepositoryIndexRequest& query, inference::RepositoryIndexResponse& response) const {
    if (!query.repository_name().empty()) {
      throw NotFound(fmt::format("there is no repository {}; name none", quoted_name(query.repository_name())));
    }
    const bool is_ready = models_are_ready();
    if (query.ready() && !is_ready) return;
    const std::shared_ptr<const std::vector<Model>> all = models_.all();
    for (const Model& offered : *all) {
      if (!offered.is_listed) continue;
      inference::RepositoryIndexResponse::ModelIndex& model = *response.add_models();
      model.set_name(offered.name);
      model.set_version(kModelVersion);
      model.set_state(is_ready ? "READY" : "UNAVAILABLE");
      if (!is_ready) model.set_reason("the server is stopping");
    }
  }

  const Models& models_;
  const Metrics& metrics_;
  const Calls& calls_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_service(const Models& models, const Metrics& metrics, const Calls& calls) {
  return std::make_unique<InferenceService>(models, metrics, calls);
}

}  // namespace pixeltrack::kserve
