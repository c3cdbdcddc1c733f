// Notices when the servers of one farm would give an event different results.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/job.h"

namespace pixeltrack::client {

/// The conditions and presets of one server.
struct Offer {
  /// From a `GetInfoReply` or a `GetStatusReply`.
  template <class Reply>
  Offer(std::string address, const Reply& reply) : server(std::move(address)) {
    for (const v1::ConditionsSet& set : reply.conditions()) {
      conditions[set.name()] = "the hash " + set.hash() + " for " + set.covers();
    }
    for (const auto& [name, hash] : reply.preset_hashes()) presets[name] = "the hash " + hash;
  }

  std::string server;
  /// By name, in words for people. Each is empty if the server does not say, as one of release 0.1 may not.
  std::map<std::string, std::string> conditions;
  std::map<std::string, std::string> presets;
};

/// Each method gives a sentence for each difference that is new, so that a farm of many servers does not flood a log.
class Agreement {
 public:
  /// Compares a server that has just described itself with the last that did, unless that was so long ago that the
  /// whole farm may have been reloaded since.
  std::vector<std::string> note(Offer offer, Clock::time_point now);

  /// Compares an event's reply with the last of its preset. This finds a server that has changed during a stream.
  std::vector<std::string> note(const Job& answered);

 private:
  struct Answered {
    std::string server;
    std::uint32_t run = 0;
    std::uint32_t lumisection = 0;
    std::string conditions_hash;
    std::string preset_hash;
  };
  struct Side {
    const std::string& server;
    std::string has;
  };

  std::vector<std::string> compare(const Offer& one, const Offer& other);
  void tell(const std::string& subject, const Side& one, const Side& other, std::vector<std::string>& notices);

  std::optional<Offer> last_offer_;
  Clock::time_point offered_;
  std::map<std::string, Answered> last_answers_;  ///< by preset
  std::set<std::string> told_;
};

}  // namespace pixeltrack::client
