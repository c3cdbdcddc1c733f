#include "tests/interpreter/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <stdexcept>

namespace pixeltrack::ptx {
namespace {

double ratio(std::uint64_t a, std::uint64_t b) {
  return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b);
}

constexpr const char* kCountHeads = " k instr. lanes    k L1    k L2 k atom.";

std::string format_counts(const Counts& counts, std::size_t events) {
  const auto thousands = [&](std::uint64_t count) { return ratio(count, 1000 * events); };
  return fmt::format("{:9.1f}{:6.1f}{:8.1f}{:8.1f}{:8.1f}", thousands(counts.instructions),
                     ratio(counts.lanes, counts.instructions), thousands(counts.l1_passes),
                     thousands(counts.l2_sectors), thousands(counts.l2_atomics));
}

struct Totals {
  explicit Totals(std::span<const Profile> launches) {
    for (const Profile& launch : launches) {
      const ModelledTime time = model_time(launch);
      counts += launch.total();
      busy += time.busy();
      alone += time.alone();
      longest_blocks += time.longest_block;
    }
  }

  Counts counts;
  double busy = 0;
  double alone = 0;
  double longest_blocks = 0;
};

/// Charges each instruction to the innermost of its lines that `qualifies`, or else to the outermost.
void print_by_line(const Profile& launch, std::size_t events, const char* title,
                   bool (*qualifies)(const std::string&)) {
  constexpr std::size_t kMostLines = 30;
  std::map<std::string, Counts> by_line;
  for (std::size_t i = 0; i < launch.by_instruction.size(); ++i) {
    const std::vector<std::string> lines = source_lines(*launch.program->module, launch.program->code[i].frame);
    const auto found = std::ranges::find_if(lines, qualifies);
    const std::string line = found != lines.end() ? *found : lines.empty() ? "unknown" : lines.back();
    by_line[line.substr(line.rfind('/') + 1)] += launch.by_instruction[i];
  }
  // A line ranks by its largest share of any count.
  const Counts total = launch.total();
  const auto share = [&](const std::pair<std::string, Counts>& line) {
    const Counts& counts = line.second;
    return std::max({ratio(counts.instructions, total.instructions), ratio(counts.l1_passes, total.l1_passes),
                     ratio(counts.l2_sectors, total.l2_sectors), ratio(counts.l2_atomics, total.l2_atomics)});
  };
  std::vector<std::pair<std::string, Counts>> ranked(by_line.begin(), by_line.end());
  std::erase_if(ranked, [&](const auto& line) { return share(line) == 0; });
  std::ranges::stable_sort(ranked, std::greater(), share);
  ranked.resize(std::min(ranked.size(), kMostLines));
  fmt::print("\n{:48}{}\n", launch.program->name + title, kCountHeads);
  for (const auto& [line, counts] : ranked) fmt::print("  {:46}{}\n", line, format_counts(counts, events));
}

bool is_in_kernel(const std::string& line) {
  return line.find("engine/kernels/") != std::string::npos &&
         line.find("_kernel", line.rfind('/')) != std::string::npos;
}

bool is_in_project(const std::string& line) {
  return line.find("engine/") != std::string::npos || line.find("backends/") != std::string::npos;
}

}  // namespace

void print_kernels(std::span<const Profile> launches, std::size_t events) {
  const double micro = 1e6 / static_cast<double>(events);
  fmt::print("{:46}{:54}| {:43}| {}\n", "", "counts per event", "us per event (model)", "us (model)");
  fmt::print(
      "{:20} threads regs kB shared fit  blocks idle %{} |   issue      L1      L2 latency     max | longest block\n",
      "kernel", kCountHeads);
  for (const Profile& launch : launches) {
    const Program& program = *launch.program;
    const ModelledTime time = model_time(launch);
    fmt::print("{:20}{:8}{:5}{:10.1f}{:4}{:8.0f}{:7.0f}{} |{:8.2f}{:8.2f}{:8.2f}{:8.2f}{:8.2f} |{:14.1f}\n",
               program.name, launch.threads, program.machine_registers, ratio(program.shared_bytes, 1024),
               resident_blocks(launch), ratio(launch.blocks, events), 100 * ratio(launch.idle_blocks, launch.blocks),
               format_counts(launch.total(), events), micro * time.issue, micro * time.l1, micro * time.l2,
               micro * time.latency, micro * time.busy(), 1e6 * time.longest_block);
  }
  const Totals totals(launches);
  fmt::print("{:62}{} |{:40.2f} |{:14.1f}\n", fmt::format("all {}", launches.size()),
             format_counts(totals.counts, events), micro * totals.busy, 1e6 * totals.longest_blocks);
}

void print_lines(std::span<const Profile> launches, std::size_t events, const std::string& part) {
  bool found = false;
  for (const Profile& launch : launches) {
    if (launch.program->name.find(part) == std::string::npos) continue;
    print_by_line(launch, events, ", with what its lines call", &is_in_kernel);
    print_by_line(launch, events, ", by innermost line", &is_in_project);
    found = true;
  }
  if (!found) throw std::runtime_error("no kernel that ran has `" + part + "` in its name");
}

void print_totals(std::span<const Profile> launches, std::size_t events) {
  const Totals totals(launches);
  fmt::print("\n{:.3f} ms for the batch alone on the device, with its longest blocks (model)\n", 1e3 * totals.alone);
  fmt::print("{:.0f} warp instructions and {:.2f} us per event (model)\n", ratio(totals.counts.instructions, events),
             1e6 * totals.busy / static_cast<double>(events));
}

}  // namespace pixeltrack::ptx
