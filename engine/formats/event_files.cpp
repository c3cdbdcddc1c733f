#include "engine/formats/event_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <new>
#include <utility>

#include "engine/formats/result_tables.h"
#include "engine/model/results.h"
#include "engine/system/memory_cap.h"

namespace pixeltrack {
namespace {

/// One expected count. A result passes if it is off by at most `slack`, or by less than `fraction` of the count.
struct CountColumn {
  const char* name;
  std::uint32_t Counts::*count;
  double slack = 0;
  double fraction = 0;
};

struct CountFile {
  const char* name;
  std::vector<CountColumn> columns;
};

const std::vector<CountFile>& count_files() {
  static const std::vector<CountFile> files = {
      {"digicluster.bin", {{"modules", &Counts::modules}, {"words", &Counts::words}, {"hits", &Counts::hits}}},
      {"tracks.bin", {{"n-tuplets", &Counts::ntuplets, 0, 0.012}}},
      {"vertices.bin", {{"vertices", &Counts::vertices, 1}}},
  };
  return files;
}

}  // namespace

std::filesystem::path raw_file_in(const std::filesystem::path& folder) {
  std::filesystem::path raw = folder / kRawFileName;
  std::error_code ignored;
  if (exists(raw, ignored)) return raw;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, ignored)) {
    const bool is_frd = file.extension() == ".raw";
    if (!is_frd && file.filename() != kHitTableName) continue;
    throw Error(fmt::format("{}: there is no such file. For the events that this folder has, add {} {}", raw.string(),
                            is_frd ? "--frd" : "--hits", file.string()));
  }
  return raw;
}

void fail_as_too_many_events(const std::filesystem::path& file, const std::bad_alloc& error, std::size_t fitted) {
  throw Error(fmt::format("{}: {} The events are all read first, and only {} fit; --events reads fewer.", file.string(),
                          explain_error(error), fitted));
}

std::vector<RawEvent> read_events(const std::filesystem::path& folder, std::uint64_t most) {
  const std::filesystem::path path = raw_file_in(folder);
  RawFileReader reader(path);
  std::vector<RawEvent> events;
  try {
    // Each copy takes just the memory that it needs.
    for (RawEvent event; events.size() < most && reader.read(event);) events.push_back(event);
  } catch (const std::bad_alloc& error) {
    fail_as_too_many_events(path, error, std::exchange(events, {}).size());
  }
  if (events.empty() && most > 0) throw Error(fmt::format("{}: it holds no events.", path.string()));
  return events;
}

void write_event(OutputFile& file, std::span<const Fragment> fragments) {
  file.write(static_cast<std::uint32_t>(fragments.size()));
  for (const Fragment& fragment : fragments) {
    file.write(fragment.fed);
    file.write(static_cast<std::uint32_t>(fragment.bytes.size()));
    file.write_array(fragment.bytes);
  }
}

void write_expected_counts(const std::filesystem::path& folder, std::span<const Counts> counts) {
  for (const CountFile& layout : count_files()) {
    OutputFile file(folder / layout.name);
    for (const Counts& event : counts) {
      for (const CountColumn& column : layout.columns) file.write(event.*column.count);
    }
    file.close();
  }
}

Validator::Validator(const std::filesystem::path& folder, std::uint64_t events) {
  for (const CountFile& layout : count_files()) {
    InputFile file(folder / layout.name);
    for (std::uint64_t event = 0; event < events; ++event) {
      if (file.at_end()) {
        file.fail(fmt::format("it has counts for {} events, but {} are to be validated.", event, events));
      }
      if (event == expected_.size()) expected_.emplace_back();
      for (const CountColumn& column : layout.columns) {
        expected_[event].*column.count = file.read<std::uint32_t>("the counts of an event");
      }
    }
  }
}

std::optional<std::string> Validator::check(std::uint64_t index, const Result& result) const {
  if (result.status != Status::kOk) return fmt::format("no result ({}): {}", name(result.status), result.message);
  std::vector<std::string> gaps;
  for (const CountFile& layout : count_files()) {
    for (const CountColumn& column : layout.columns) {
      const double expected = expected_.at(index).*column.count;
      const double found = result.counts.*column.count;
      const double gap = std::abs(found - expected);
      if (gap > column.slack && gap >= column.fraction * expected) {
        gaps.push_back(fmt::format("{} {} where {} has {}", found, column.name, layout.name, expected));
      }
    }
  }
  if (gaps.empty()) return std::nullopt;
  return fmt::format("{}", fmt::join(gaps, "; "));
}

}  // namespace pixeltrack
