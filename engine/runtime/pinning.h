// Keeping the process on some of the machine's CPUs.
#pragma once

#include <string>

namespace pixeltrack {

/// Confines this thread, and all that it starts, to the CPUs of a list such as "0-3,8", or of a NUMA node, or to those
/// in both. An empty list and a negative node choose nothing. Memory follows, as Linux takes it from the node that
/// first writes to it. Throws `Error`.
///
/// Call it from the main thread, before any other starts and before `available_cores`, since oneTBB looks only once.
void pin_threads(const std::string& cpus, int numa_node);

}  // namespace pixeltrack
