// What all command-line programs share.
#pragma once

#include <CLI/CLI.hpp>

#include <functional>

namespace pixeltrack {

/// Adds `--version` to `app`, parses the flags and calls `body`, whose value is the exit status. A wrong flag gives
/// a message and status 2; an exception from `body` gives a message and status 1.
int run_program(CLI::App& app, int argc, char** argv, const std::function<int()>& body);

}  // namespace pixeltrack
