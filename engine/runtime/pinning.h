// Keeps the process on some of the machine's CPUs.
#pragma once

#include <string>

namespace pixeltrack {

/// Confines this thread, and every thread that it starts, to the CPUs of a list such as "0-3,8" and of a NUMA node. If
/// both are given, a CPU must be in both. An empty list, or a negative node, sets no condition. Memory needs no
/// pinning, since Linux takes a page from the node of the CPU that first writes to it. Throws `Error`.
///
/// Call it from the main thread, before any other thread starts and before `available_cores`, because oneTBB counts the
/// usable CPUs only once.
void pin_threads(const std::string& cpus, int numa_node);

}  // namespace pixeltrack
