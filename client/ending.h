// What the end of a call says about the server, and about the events that were in flight.
#pragma once

#include <string>

namespace grpc {
class Status;
}

namespace pixeltrack::client {

struct Ending {
  enum Kind {
    kUnneeded,     ///< the client ended it
    kNoBatches,    ///< the server lacks ReconstructBatches, and has not seen the stream's events
    kTurnedAway,   ///< the server is full or stopping
    kUnreachable,  ///< no server was reached
    kHungUp,       ///< something took the connection and dropped it, as when the ends disagree about TLS
    kRejected,     ///< the token, the certificate or the API is wrong, so trying again is of no use
    kDeath,        ///< the server died or hung, perhaps because of an event that was in flight
  };

  Kind kind = kUnneeded;
  std::string cause = {};
};

/// `reached` says whether the server had answered anything on this connection.
Ending explain(const grpc::Status& status, bool reached);

}  // namespace pixeltrack::client
