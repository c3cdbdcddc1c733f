// The commands `detector` and `beam-spot` of pixeltrack-client, which add up what a farm's servers have seen. Each
// returns the exit status: 0, or 3 if some servers did not answer, or 1 if there is nothing to show.
#pragma once

#include <filesystem>

#include "pixeltrack/client.h"

namespace pixeltrack::client {

int run_detector(const Client::Options& servers, bool json);
/// Writes a beamspot.bin to `output`, unless that is empty.
int run_beam_spot(const Client::Options& servers, const std::filesystem::path& output, bool json);

}  // namespace pixeltrack::client
