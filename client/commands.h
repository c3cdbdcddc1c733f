// The commands of pixeltrack-client, and what they print. Each returns the exit status.
#pragma once

#include "client/replay.h"

namespace pixeltrack::client {

int run_replay(const Client::Options& servers, const ReplayOptions& options, bool json);
int run_info(const Client::Options& servers, bool settings);
int run_status(const Client::Options& servers, bool json);

}  // namespace pixeltrack::client
