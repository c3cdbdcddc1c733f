#include "client/inquiry.h"

#include <grpcpp/channel.h>

#include <future>

#include "client/access.h"
#include "client/ending.h"
#include "pixeltrack/v1/monitoring.grpc.pb.h"
#include "pixeltrack/v1/reconstruction.grpc.pb.h"
#include "proto/messages.h"

namespace pixeltrack::client {
namespace {

template <class Stub, class Request, class Reply>
std::vector<Answer<Reply>> ask(const Client::Options& options,
                               grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
                               const Request& request = {}) {
  const Access access(options);
  const auto ask_one = [&](const Target& target) -> Answer<Reply> {
    grpc::ClientContext call;
    call.set_deadline(std::chrono::system_clock::now() +
                      std::chrono::ceil<std::chrono::milliseconds>(options.reply_timeout));
    access.add_token(call);
    Stub stub(access.connect(target));
    Reply reply;
    const grpc::Status status = (stub.*method)(&call, request, &reply);
    if (!status.ok()) return {.server = target.address, .error = explain(status, false).cause};
    return {.server = target.address, .reply = reply};
  };

  const ServerList::Resolved resolved = ServerList(options.servers, resolve_host).resolve();
  std::vector<std::future<Answer<Reply>>> pending;
  pending.reserve(resolved.targets.size());
  for (const Target& target : resolved.targets) pending.push_back(std::async(std::launch::async, ask_one, target));
  std::vector<Answer<Reply>> answers;
  answers.reserve(pending.size());
  for (auto& answer : pending) answers.push_back(answer.get());
  for (const Problem& problem : resolved.problems)
    answers.push_back({.server = problem.server, .error = problem.cause});
  return answers;
}

}  // namespace

std::vector<Answer<v1::GetInfoReply>> ask_for_info(const Client::Options& options) {
  return ask(options, &v1::Reconstruction::Stub::GetInfo);
}

std::vector<Answer<v1::GetStatusReply>> ask_for_status(const Client::Options& options) {
  return ask(options, &v1::Reconstruction::Stub::GetStatus);
}

std::vector<Answer<v1::GetDetectorReply>> ask_for_detector(const Client::Options& options) {
  return ask(options, &v1::Monitoring::Stub::GetDetector);
}

std::vector<Answer<v1::GetBeamSpotReply>> ask_for_beam_spot(const Client::Options& options) {
  return ask(options, &v1::Monitoring::Stub::GetBeamSpot);
}

std::vector<Answer<v1::GetFedsReply>> ask_for_feds(const Client::Options& options, const Client::Request& request) {
  v1::GetFedsRequest query;
  query.set_run(request.run);
  query.set_lumisection(request.lumisection);
  query.set_preset(request.preset);
  if (request.event.beam_spot) encode(*request.event.beam_spot, *query.mutable_beam_spot());
  for (const Region& region : request.event.regions) encode(region, *query.add_regions());
  return ask(options, &v1::Reconstruction::Stub::GetFeds, query);
}

}  // namespace pixeltrack::client
