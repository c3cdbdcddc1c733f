// Asks every server of a list the same question, all at once.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pixeltrack/client.h"
#include "pixeltrack/v1/monitoring.pb.h"
#include "pixeltrack/v1/reconstruction.pb.h"

namespace pixeltrack::client {

template <class Reply>
struct Answer {
  std::string server;
  std::optional<Reply> reply = {};
  std::string error = {};  ///< why there is no reply
};

/// These give an answer for each address, and an error for each name that does not resolve. They throw
/// `Error` if an option is unusable.
std::vector<Answer<v1::GetInfoReply>> ask_for_info(const Client::Options& options);
std::vector<Answer<v1::GetStatusReply>> ask_for_status(const Client::Options& options);
std::vector<Answer<v1::GetDetectorReply>> ask_for_detector(const Client::Options& options);
std::vector<Answer<v1::GetBeamSpotReply>> ask_for_beam_spot(const Client::Options& options);
std::vector<Answer<v1::GetFedsReply>> ask_for_feds(const Client::Options& options, const Client::Request& request);

}  // namespace pixeltrack::client
