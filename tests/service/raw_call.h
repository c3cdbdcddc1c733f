// gRPC calls with messages as plain bytes, so that tests can send what no stub would.
#pragma once

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/sync_stream.h>

#include <optional>
#include <string>

#include "pixeltrack/v1/reconstruction.grpc.pb.h"
#include "proto/transport.h"
#include "tests/service/whole_messages.h"

namespace pixeltrack::test {

inline constexpr const char* kUnaryMethod = "/pixeltrack.v1.Reconstruction/Reconstruct";
inline constexpr const char* kHealthMethod = "/grpc.health.v1.Health/Check";
inline constexpr const char* kReflectionMethod = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";

using Channel = std::shared_ptr<grpc::Channel>;

/// Each has a connection of its own.
inline Channel open_channel(
    const std::string& address,
    const std::shared_ptr<grpc::ChannelCredentials>& credentials = grpc::InsecureChannelCredentials(),
    grpc::ChannelArguments arguments = {}) {
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Keeps the receive window small, so that a call that is not read holds up the server's writes at once.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

inline v1::ReconstructRequest request_for(std::uint64_t id, const Event& event) {
  v1::ReconstructRequest request;
  encode_request({.id = id}, event, request);
  return request;
}

inline Result decoded(const v1::ReconstructReply& reply) {
  Result result;
  decode_reply(reply, result);
  return result;
}

/// On the wire a unary call is a stream of one message each way, so this serves for both.
class RawCall {
 public:
  RawCall(const std::string& address, const char* method) : RawCall(open_channel(address), method) {}
  RawCall(Channel channel, const char* method, const std::string& authorization = "") : channel_(std::move(channel)) {
    context_.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(2));
    if (!authorization.empty()) context_.AddMetadata("authorization", authorization);
    stream_.reset(grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>::Create(
        channel_.get(), {method, grpc::internal::RpcMethod::BIDI_STREAMING}, &context_));
  }

  bool write(const grpc::ByteBuffer& message) { return stream_->Write(message); }
  bool write(const std::string& message) {
    const grpc::Slice slice(message);
    return write(grpc::ByteBuffer(&slice, 1));
  }

  /// Nothing once the call has ended.
  std::optional<std::string> read() {
    grpc::ByteBuffer buffer;
    grpc::Slice slice;
    if (!stream_->Read(&buffer) || !buffer.DumpToSingleSlice(&slice).ok()) return std::nullopt;
    return std::string(slice.begin(), slice.end());
  }

  v1::ReconstructReply read_reply() {
    v1::ReconstructReply reply;
    const std::optional<std::string> bytes = read();
    if (!bytes || !reply.ParseFromString(*bytes)) throw std::runtime_error("no reply came");
    return reply;
  }

  v1::ReconstructReply ask(const v1::ReconstructRequest& request) {
    write(request.SerializeAsString());
    return read_reply();
  }

  void close_writes() { stream_->WritesDone(); }
  void cancel() { context_.TryCancel(); }
  grpc::StatusCode finish() { return stream_->Finish().error_code(); }

 private:
  Channel channel_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream_;
};

}  // namespace pixeltrack::test
