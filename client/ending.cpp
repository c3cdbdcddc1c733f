#include "client/ending.h"

#include <fmt/core.h>
#include <grpcpp/support/status.h>

#include "proto/transport.h"

namespace pixeltrack::client {

// A drain, a crash, a proxy without servers and a wrong certificate are all UNAVAILABLE. Only the words differ.
Ending explain(const grpc::Status& status, bool reached) {
  const std::string& message = status.error_message();
  const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
  const auto ending = [&](Ending::Kind kind, const char* meaning = "") {
    return Ending{kind, fmt::format("{}{} (gRPC status {})", meaning, message, static_cast<int>(status.error_code()))};
  };

  switch (status.error_code()) {
    case grpc::StatusCode::OK:
      return {Ending::kDeath, "it closed the stream"};
    case grpc::StatusCode::UNAUTHENTICATED:
    case grpc::StatusCode::PERMISSION_DENIED:
      return ending(Ending::kRejected, "access is refused: ");
    case grpc::StatusCode::UNIMPLEMENTED:
      return ending(Ending::kRejected, "it does not offer this call of the pixeltrack API: ");
    case grpc::StatusCode::RESOURCE_EXHAUSTED:
      // An event that is too large for the transport breaks every stream that it is sent on.
      return ending(says("larger than max") ? Ending::kDeath : Ending::kTurnedAway);
    default:
      break;
  }
  if (says(kStoppingMessage)) return ending(Ending::kTurnedAway);
  // With 502 a proxy says that the server broke off, which is a death.
  if (says("status: 503")) return ending(Ending::kUnreachable, "the proxy has no server: ");
  if (reached) return ending(Ending::kDeath);
  if (says("Ssl handshake failed") || says("peer certificate")) {
    return ending(Ending::kRejected, "TLS fails; check the server's certificate, its name and its authority: ");
  }
  if (says("Socket closed") || says("reset by peer") || says("Broken pipe") || says("Handshake read failed")) {
    return ending(Ending::kHungUp,
                  "it hangs up; check whether it uses TLS, wants another client certificate or is full: ");
  }
  return ending(Ending::kUnreachable);
}

}  // namespace pixeltrack::client
