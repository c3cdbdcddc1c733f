// Writes KServe's responses. Protobuf serialises only the small fields, and the tensors are written straight after
// them.
#include <fmt/core.h>

#include "engine/model/results.h"
#include "proto/wire.h"
#include "server/kserve/infer_codec.h"
#include "server/kserve/tensors.h"

namespace pixeltrack::kserve {
namespace {

using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

/// gRPC's status codes.
enum Code {
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kInternal = 13
};

Code code_of(Status status) {
  switch (status) {
    case Status::kInvalid:
      return kInvalidArgument;
    case Status::kTooBusy:
      return kResourceExhausted;
    case Status::kExpired:
      return kDeadlineExceeded;
    case Status::kNoConditions:
      return kFailedPrecondition;
    default:
      return kInternal;
  }
}

/// Whether the event gets its outputs in place of an error. A bad request is the client's fault, which it should not
/// live with, and an event that has `failed` may be sent again.
bool gets_outputs(const Request& request, Status status) {
  return status == Status::kOk ||
         (request.kserve.reports_status && status != Status::kInvalid && status != Status::kFailed);
}

ModelInferResponse make_head(const Request& request, const Verdict& verdict, bool stream) {
  ModelInferResponse head;
  head.set_id(request.kserve.id);
  if (!request.kserve.model.empty()) {
    head.set_model_name(request.kserve.model);
    head.set_model_version(kModelVersion);
  }
  auto& parameters = *head.mutable_parameters();
  if (verdict.conditions != nullptr) {
    parameters["conditions"].set_string_param(verdict.conditions->name);
    parameters["conditions_hash"].set_string_param(verdict.conditions->hash);
  }
  if (verdict.preset != nullptr) {
    parameters["preset_hash"].set_string_param(verdict.preset->hash);
    parameters["version"].set_string_param(PIXELTRACK_VERSION);
    parameters["wait_us"].set_int64_param(verdict.waited.count());
    parameters["work_us"].set_int64_param(verdict.worked.count());
  }
  // Some of Triton's models give several responses to a request, so its clients look for this mark on the last.
  if (stream) parameters["triton_final_response"].set_bool_param(true);
  return head;
}

Reply encode_error(const Request& request, const Verdict& verdict, bool stream) {
  const Status status = verdict.result.status;
  const bool not_found = request.kserve.not_found && status == Status::kInvalid;
  const std::string error = fmt::format("{}: {}", not_found ? "not_found" : name(status), verdict.result.message);
  if (!stream) return {.error_code = not_found ? kNotFound : code_of(status), .error = error};
  ModelStreamInferResponse response;
  response.set_error_message(error);
  *response.mutable_infer_response() = make_head(request, verdict, stream);
  Reply reply = Reply::of_size(response.ByteSizeLong());
  write_fields(response, reply.bytes.data());
  return reply;
}

}  // namespace

std::size_t InferCodec::measure(const Request& request, const Verdict& verdict) const {
  constexpr std::size_t kDescriptionBytes = 64;  // of one output: its name, type and shape
  std::size_t bytes = 0;
  for (const std::size_t place : request.kserve.outputs) {
    const Output& output = outputs()[place];
    bytes += kDescriptionBytes + output.rows(verdict) * output.row_bytes;
  }
  return bytes;
}

Reply InferCodec::encode(const Request& request, const Verdict& verdict) const {
  if (!gets_outputs(request, verdict.result.status)) return encode_error(request, verdict, stream_);

  ModelInferResponse head = make_head(request, verdict, stream_);
  std::size_t size = 0;
  for (const std::size_t place : request.kserve.outputs) {
    const Output& output = outputs()[place];
    const std::size_t rows = output.rows(verdict);
    ModelInferResponse::InferOutputTensor& entry = *head.add_outputs();
    entry.set_name(output.name);
    entry.set_datatype(output.datatype());
    entry.mutable_shape()->Add(output.shape.begin(), output.shape.end());
    entry.set_shape(0, static_cast<std::int64_t>(rows));
    size += field_bytes(ModelInferResponse::kRawOutputContentsFieldNumber, rows * output.row_bytes);
  }
  size += head.ByteSizeLong();

  Reply reply = Reply::of_size(stream_ ? field_bytes(ModelStreamInferResponse::kInferResponseFieldNumber, size) : size);
  std::byte* out = reply.bytes.data();
  if (stream_) out = start_field(ModelStreamInferResponse::kInferResponseFieldNumber, size, out);
  out = write_fields(head, out);
  for (int i = 0; i < head.outputs_size(); ++i) {
    const Output& output = outputs()[request.kserve.outputs[i]];
    const std::size_t bytes = head.outputs(i).shape(0) * output.row_bytes;
    out = start_field(ModelInferResponse::kRawOutputContentsFieldNumber, bytes, out);
    output.write(verdict, out);
    out += bytes;
  }
  return reply;
}

}  // namespace pixeltrack::kserve
