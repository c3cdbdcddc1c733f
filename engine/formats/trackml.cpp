#include "engine/formats/trackml.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "engine/formats/conditions_layout.h"
#include "engine/formats/detector_file.h"

namespace pixeltrack {
namespace {

namespace fs = std::filesystem;
using Address = TrackmlDetector::Address;

constexpr float kMillimetresPerCm = 10;
/// The files give no errors, so every hit gets this one on both axes, in cm.
constexpr float kTrackmlSigma = 0.0015F;

constexpr int kTrackmlBarrelLayers = 4;
constexpr int kTrackmlDisksPerSide = 7;

bool is_pixel_volume(std::uint32_t volume) {
  return volume >= 7 && volume <= 9;
}

bool is_strip_volume(std::uint32_t volume) {
  return volume >= 12 && volume <= 18 && volume != 15;
}

/// Our layers are the barrel (volume 8), the disks at +z (volume 9) and those at -z (volume 7), each from the inside
/// out. TrackML's `layer_id` goes 2, 4, 6, ... with rising radius, or with rising z.
std::optional<int> layer_of(const Address& address) {
  const std::uint32_t layers = address.volume == 8 ? kTrackmlBarrelLayers : kTrackmlDisksPerSide;
  if (address.layer % 2 != 0 || address.layer == 0 || address.layer / 2 > layers) return std::nullopt;
  const auto place = static_cast<int>(address.layer / 2) - 1;
  if (address.volume == 8) return place;
  return kTrackmlBarrelLayers + (address.volume == 9 ? place : 2 * kTrackmlDisksPerSide - 1 - place);
}

std::string describe(const Address& address) {
  return fmt::format("module {} of layer {} in volume {}", address.module, address.layer, address.volume);
}

/// Both tables list these three columns first.
Address address_in_row(const CsvReader& csv) {
  return {csv.number<std::uint32_t>(0), csv.number<std::uint32_t>(1), csv.number<std::uint32_t>(2)};
}

/// Reads three columns from `first` on, and divides each by `unit`.
std::array<float, 3> vector_in_row(const CsvReader& csv, std::size_t first, float unit) {
  return {csv.finite_number(first) / unit, csv.finite_number(first + 1) / unit, csv.finite_number(first + 2) / unit};
}

/// `file` itself if it is there, else `file`.gz if that is. A link that leads nowhere counts, so that reading it names
/// the cause.
std::optional<fs::path> plain_or_gzipped(const fs::path& file) {
  for (const fs::path& candidate : {file, fs::path(file) += ".gz"}) {
    std::error_code ignored;
    if (fs::exists(fs::symlink_status(candidate, ignored))) return candidate;
  }
  return std::nullopt;
}

/// The number in a name such as event000021000-hits.csv, and the text after its hyphen.
std::optional<std::pair<std::uint64_t, std::string>> split_event_name(const std::string& name) {
  constexpr std::string_view kStart = "event";
  constexpr std::size_t kDigits = 9;
  constexpr std::size_t kHyphen = kStart.size() + kDigits;
  if (!name.starts_with(kStart) || name.find_first_not_of("0123456789", kStart.size()) != kHyphen ||
      name[kHyphen] != '-') {
    return std::nullopt;
  }
  return std::pair(std::stoull(name.substr(kStart.size(), kDigits)), name.substr(kHyphen + 1));
}

fs::path event_file(const fs::path& folder, std::uint64_t event, const char* kind) {
  return folder / fmt::format("event{:09}-{}.csv", event, kind);
}

std::vector<std::pair<std::uint64_t, fs::path>> list_hit_files(const fs::path& folder, const Warn& warn) {
  std::error_code error;
  std::map<std::uint64_t, fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.ends_with("-hits.csv") && !name.ends_with("-hits.csv.gz")) continue;
    const auto parts = split_event_name(name);
    if (const auto file = parts ? plain_or_gzipped(event_file(folder, parts->first, "hits")) : std::nullopt) {
      files[parts->first] = *file;
    } else if (warn && !name.starts_with('.')) {
      warn(fmt::format("{} is left out, since `event` and nine digits do not start its name.", entry.path().string()));
    }
  }
  if (error) throw Error(fmt::format("{}: cannot list this folder: {}.", folder.string(), error.message()));
  if (files.empty()) {
    throw Error(fmt::format("{}: it holds no file of hits with a name like event000021000-hits.csv.", folder.string()));
  }
  return {files.begin(), files.end()};
}

struct PixelHit {
  std::uint64_t id = 0;
  std::uint64_t line = 0;
  std::uint32_t module = 0;
  std::array<float, 3> position = {};
};

/// The hits in the pixels, sorted by id, so that the order of the file's rows changes nothing.
std::vector<PixelHit> read_pixel_hits(const fs::path& file, const TrackmlDetector& detector, const Warn& warn) {
  constexpr std::size_t kId = 3, kPosition = 4;
  CsvReader csv(file, {{"volume_id"}, {"layer_id"}, {"module_id"}, {"hit_id"}, {"x"}, {"y"}, {"z"}}, warn);
  std::vector<PixelHit> hits;
  while (csv.next_row()) {
    if (const std::optional<std::uint32_t> module = detector.find(address_in_row(csv), csv)) {
      hits.push_back(
          {csv.number<std::uint64_t>(kId), csv.line(), *module, vector_in_row(csv, kPosition, kMillimetresPerCm)});
    }
  }
  std::ranges::stable_sort(hits, {}, &PixelHit::id);
  if (const auto twice = std::ranges::adjacent_find(hits, {}, &PixelHit::id); twice != hits.end()) {
    csv.fail(fmt::format("line {}: `hit_id` {} is on line {} too.", twice[1].line, twice->id, twice->line));
  }
  return hits;
}

/// Each hit's length along v, in eighths of a pixel, or 0 if it has no cells. `ids` are sorted.
std::vector<std::int32_t> read_sizes(const fs::path& file, const std::vector<std::uint64_t>& ids, const Warn& warn) {
  constexpr std::int32_t kMaxChannel = INT16_MAX / 8 - 1;  // so that every size fits `Hit::size_y`
  struct Range {
    std::int32_t low = kMaxChannel;
    std::int32_t high = -1;
  };
  std::vector<Range> ranges(ids.size());
  for (CsvReader csv(file, {{"hit_id"}, {"ch1"}}, warn); csv.next_row();) {
    const auto id = csv.number<std::uint64_t>(0);
    const auto hit = std::ranges::lower_bound(ids, id);
    if (hit == ids.end() || *hit != id) continue;  // a cell of the strips
    const auto channel = csv.number<std::int32_t>(1);
    if (channel < 0 || channel > kMaxChannel) {
      csv.fail_at_row(fmt::format("`ch1` is {}, but must be from 0 to {}.", channel, kMaxChannel));
    }
    Range& range = ranges[hit - ids.begin()];
    range = {std::min(range.low, channel), std::max(range.high, channel)};
  }
  std::vector<std::int32_t> sizes;
  sizes.reserve(ranges.size());
  for (const Range& range : ranges) sizes.push_back(8 * std::max(range.high - range.low + 1, 0));
  if (const auto bare = std::ranges::count(sizes, 0); bare > 0 && warn) {
    warn(fmt::format("{} has no cells for {} of the {} pixel hits, so it may be cut short.", file.string(), bare,
                     sizes.size()));
  }
  return sizes;
}

}  // namespace

std::optional<fs::path> find_trackml_detectors(const fs::path& folder) {
  return plain_or_gzipped(folder / conditions_layout::kTrackmlDetectorsFile);
}

fs::path needed_trackml_detectors(const fs::path& folder) {
  if (const std::optional<fs::path> file = find_trackml_detectors(folder)) return *file;
  if (!fs::is_directory(folder)) throw Error(folder.string() + ": there is no such folder.");
  throw Error(fmt::format("{}: it has no detectors.csv. Copy TrackML's there, or name that file's folder with --data.",
                          folder.string()));
}

TrackmlDetector::TrackmlDetector(const fs::path& folder, const ReadObserver& observer, const Warn& warn)
    : file_(needed_trackml_detectors(folder)) {
  constexpr std::size_t kCentre = 3, kAxisU = 6, kAxisV = 9;
  std::vector<CsvReader::Column> columns;
  for (const char* name : {"volume_id", "layer_id", "module_id", "cx", "cy", "cz", "rot_xu", "rot_yu", "rot_zu",
                           "rot_xv", "rot_yv", "rot_zv"}) {
    columns.push_back({name});
  }
  CsvReader csv(file_, std::move(columns), warn, observer);
  std::array<std::map<Address, Module>, kTrackmlBarrelLayers + 2 * kTrackmlDisksPerSide> layers;
  while (csv.next_row()) {
    const Address address = address_in_row(csv);
    if (!numbers_.emplace(address, std::nullopt).second) csv.fail_at_row(describe(address) + " is listed twice.");
    if (numbers_.size() > kMaxModules) csv.fail_at_row(fmt::format("a detector has at most {} modules.", kMaxModules));
    if (is_strip_volume(address.volume)) continue;
    const std::optional<int> layer = is_pixel_volume(address.volume) ? layer_of(address) : std::nullopt;
    if (!layer) csv.fail_at_row(fmt::format("TrackML has no layer {} in volume {}.", address.layer, address.volume));
    const Module module = {vector_in_row(csv, kCentre, kMillimetresPerCm), vector_in_row(csv, kAxisU, 1),
                           vector_in_row(csv, kAxisV, 1)};
    if (const auto fault = find_fault_of_module(module, describe(address))) csv.fail_at_row(*fault);
    layers.at(*layer)[address] = module;
  }

  Detector& detector = conditions_.detector;
  detector.name = kTrackmlName;
  for (const std::map<Address, Module>& modules : layers) {
    detector.layers.push_back({detector.layer_count() < kTrackmlBarrelLayers, detector.module_count()});
    for (const auto& [address, module] : modules) {
      numbers_[address] = detector.module_count();
      detector.modules.push_back(module);
    }
  }
  if (detector.modules.empty()) csv.fail("it lists no module of the pixel volumes 7, 8 and 9.");
}

std::optional<std::uint32_t> TrackmlDetector::find(const Address& address, const CsvReader& hits) const {
  if (const auto known = numbers_.find(address); known != numbers_.end()) return known->second;
  // A detectors.csv may have been cut down to the pixels.
  const auto of_volume = numbers_.lower_bound({address.volume, 0, 0});
  const bool volume_is_listed = of_volume != numbers_.end() && of_volume->first.volume == address.volume;
  if (is_strip_volume(address.volume) && !volume_is_listed) return std::nullopt;
  hits.fail_at_row(fmt::format("the hit is on an unknown module: {} has no {}.", file_.string(), describe(address)));
}

TrackmlReader::TrackmlReader(const fs::path& folder, const fs::path& detector_folder, Warn warn)
    : warn_(std::move(warn)),
      hit_files_(list_hit_files(folder, warn_)),
      detector_(!detector_folder.empty() && find_trackml_detectors(detector_folder) ? detector_folder : folder, nullptr,
                warn_) {}

bool TrackmlReader::read(OwnedEvent& event) {
  if (next_ == hit_files_.size()) return false;
  const auto& [number, file] = hit_files_[next_++];
  event = {.number = number};
  OwnedHits& hits = event.hits.emplace();
  for (const PixelHit& hit : read_pixel_hits(file, detector_, warn_)) {
    event.hit_ids.push_back(hit.id);
    hits.module.push_back(hit.module);
    hits.x.push_back(hit.position[0]);
    hits.y.push_back(hit.position[1]);
    hits.z.push_back(hit.position[2]);
  }
  if (hits.module.empty() && warn_) warn_(file.string() + " has no hit in the pixels.");
  hits.var_x.assign(hits.module.size(), kTrackmlSigma * kTrackmlSigma);
  hits.var_y = hits.var_x;
  if (const std::optional<fs::path> cells = plain_or_gzipped(event_file(file.parent_path(), number, "cells"))) {
    hits.size_y = read_sizes(*cells, event.hit_ids, warn_);
  } else if (warn_ && !std::exchange(warned_of_cells_, true)) {
    warn_(fmt::format("there is no {}. Events without their cells have no cluster sizes, and so more fake tracks.",
                      event_file(file.parent_path(), number, "cells").string()));
  }
  return true;
}

void expect_no_trackml_input(const fs::path& file) {
  std::string name = file.filename();
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  const auto parts = split_event_name(name);
  constexpr std::array kKinds = {"hits.csv", "cells.csv", "truth.csv", "particles.csv"};
  if (name == conditions_layout::kTrackmlDetectorsFile || (parts && std::ranges::count(kKinds, parts->second) > 0)) {
    throw Error(fmt::format("{}: one of TrackML's own files has this name. Give --submission another.", file.string()));
  }
}

}  // namespace pixeltrack
