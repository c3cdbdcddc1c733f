#include "engine/runtime/pinning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>

#include <cerrno>
#include <charconv>
#include <fstream>
#include <set>
#include <sstream>
#include <system_error>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

using Cpus = std::set<int>;

Cpus parse_cpus(const std::string& list) {
  Cpus cpus;
  std::istringstream items(list + ",");
  for (std::string item; std::getline(items, item, ',');) {
    const char* const end = item.data() + item.size();
    int first = -1;
    std::from_chars_result read = std::from_chars(item.data(), end, first);
    int last = first;
    if (read.ec == std::errc() && read.ptr != end && *read.ptr == '-') read = std::from_chars(read.ptr + 1, end, last);
    if (read.ec != std::errc() || read.ptr != end || first < 0 || last < first || last >= CPU_SETSIZE) {
      throw Error(fmt::format("the CPUs are `{}`, but must be a list such as `0-3,8`, of numbers below {}.", list,
                              CPU_SETSIZE));
    }
    for (int cpu = first; cpu <= last; ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

Cpus cpus_of_node(int node) {
  const std::string file = fmt::format("/sys/devices/system/node/node{}/cpulist", node);
  std::string list;
  if (!(std::ifstream(file) >> list))
    throw Error(fmt::format("there is no NUMA node {} with CPUs: see {}.", node, file));
  return parse_cpus(list);
}

/// Returns the CPUs that the thread now runs on, or none if it may use none of `cpus`.
Cpus confine_to(const Cpus& cpus) {
  cpu_set_t mask = {};
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  // Linux silently leaves out the CPUs that the process may not use, and gives EINVAL only if no CPU remains.
  const bool done = sched_setaffinity(0, sizeof(mask), &mask) == 0 && sched_getaffinity(0, sizeof(mask), &mask) == 0;
  if (!done && errno == EINVAL) return {};
  if (!done) throw Error(fmt::format("cannot pin the threads: {}.", std::generic_category().message(errno)));
  Cpus granted;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) granted.insert(cpu);
  }
  return granted;
}

}  // namespace

void pin_threads(const std::string& cpus, int numa_node) {
  if (cpus.empty() && numa_node < 0) return;
  Cpus wanted = cpus.empty() ? cpus_of_node(numa_node) : parse_cpus(cpus);
  if (numa_node >= 0) {
    const Cpus on_node = cpus_of_node(numa_node);
    std::erase_if(wanted, [&](int cpu) { return !on_node.contains(cpu); });
    if (wanted.empty()) throw Error(fmt::format("none of the CPUs `{}` is on NUMA node {}.", cpus, numa_node));
  }
  const Cpus granted = confine_to(wanted);
  Cpus missing = wanted;
  std::erase_if(missing, [&](int cpu) { return granted.contains(cpu); });
  // Every CPU of a list must be granted. A part of a node is enough, since a container often has no more.
  if (cpus.empty() ? missing == wanted : !missing.empty()) {
    throw Error(fmt::format("this process cannot use these CPUs: {}.", fmt::join(missing, ", ")));
  }
}

}  // namespace pixeltrack
