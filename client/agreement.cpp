#include "client/agreement.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace pixeltrack::client {
namespace {

/// Servers that are asked at once answer within this time. It is less than the default `refresh_interval`.
constexpr Seconds kFreshOffer(5);
constexpr std::size_t kMostDifferencesTold = 100;

}  // namespace

void Agreement::tell(const std::string& subject, const Side& one, const Side& other,
                     std::vector<std::string>& notices) {
  if (one.has == other.has || told_.size() == kMostDifferencesTold) return;
  if (!told_.insert(std::min(one.has, other.has) + '\n' + std::max(one.has, other.has)).second) return;
  notices.push_back(fmt::format("the servers differ in {}: {} has {}, but {} has {}.", subject, one.server, one.has,
                                other.server, other.has));
}

std::vector<std::string> Agreement::compare(const Offer& one, const Offer& other) {
  std::vector<std::string> notices;
  const auto compare_lists = [&](const char* kind, const auto& of_one, const auto& of_other) {
    if (of_one.empty() || of_other.empty()) return;
    auto of_either = of_one;
    of_either.insert(of_other.begin(), of_other.end());
    for (const auto& entry : of_either) {
      const auto in = [&](const auto& list) { return list.contains(entry.first) ? list.at(entry.first) : "none"; };
      tell(fmt::format("the {} `{}`", kind, entry.first), {one.server, in(of_one)}, {other.server, in(of_other)},
           notices);
    }
  };
  compare_lists("conditions", one.conditions, other.conditions);
  compare_lists("preset", one.presets, other.presets);
  return notices;
}

std::vector<std::string> Agreement::note(Offer offer, Clock::time_point now) {
  std::vector<std::string> notices;
  if (offer.conditions.empty()) return notices;
  if (last_offer_ && now - offered_ < kFreshOffer) notices = compare(*last_offer_, offer);
  last_offer_ = std::move(offer);
  offered_ = now;
  return notices;
}

std::vector<std::string> Agreement::note(const Job& answered) {
  std::vector<std::string> notices;
  const v1::ReconstructRequest& request = answered.request;
  const v1::ReconstructReply& reply = answered.reply;
  const std::string& server = answered.progress.server;
  if (reply.conditions_hash().empty()) return notices;
  Answered& last = last_answers_[request.preset()];
  const auto compare_hashes = [&](const std::string& before, const std::string& now, const auto& subject) {
    if (before.empty() || now.empty() || before == now || last.server == server) return;
    tell(subject(), {last.server, "the hash " + before}, {server, "the hash " + now}, notices);
  };
  compare_hashes(last.preset_hash, reply.preset_hash(), [&] { return fmt::format("the preset `{}`", reply.preset()); });
  if (last.run == request.run() && last.lumisection == request.lumisection()) {
    compare_hashes(last.conditions_hash, reply.conditions_hash(), [&] {
      return fmt::format("the conditions for run {}, lumisection {}", last.run, last.lumisection);
    });
  }
  // Field by field, so that the strings keep their memory.
  last.server = server;
  last.run = request.run();
  last.lumisection = request.lumisection();
  last.conditions_hash = reply.conditions_hash();
  last.preset_hash = reply.preset_hash();
  return notices;
}

}  // namespace pixeltrack::client
