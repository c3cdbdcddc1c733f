// The requests and responses of ModelInfer and ModelStreamInfer. Knows nothing of gRPC.
#pragma once

#include "server/codec.h"
#include "server/kserve/models.h"

namespace pixeltrack::kserve {

class InferCodec final : public Codec {
 public:
  /// On a stream an event's error is a response. Otherwise it ends the call. `models` must outlive it.
  InferCodec(const Models& models, bool stream) : models_(models), stream_(stream) {}

  void decode(PieceReader message, Request& request) const override;
  std::size_t measure(const Request& request, const Verdict& verdict) const override;
  Reply encode(const Request& request, const Verdict& verdict) const override;

 private:
  const Models& models_;
  bool stream_;
};

}  // namespace pixeltrack::kserve
