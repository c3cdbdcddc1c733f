#include "engine/io/program.h"

#include <malloc.h>

#include <exception>
#include <iostream>

namespace pixeltrack {
namespace {

/// By default glibc maps and unmaps each block of an event's size, and the page faults double gRPC's cost.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 512 << 20);
}

}  // namespace

int run_program(CLI::App& app, int argc, char** argv, const std::function<int()>& body) {
  keep_freed_memory();
  try {
    app.set_version_flag("--version", app.get_name() + " " PIXELTRACK_VERSION);
    app.parse(argc, argv);
    return body();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << app.get_name() << ": " << error.what() << '\n';
    return 1;
  }
}

}  // namespace pixeltrack
