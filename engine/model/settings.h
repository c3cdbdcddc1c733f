// Everything that users can set, with its default. config/default.toml explains each value.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "engine/model/reconstruction_settings.h"
#include "engine/model/server_settings.h"

namespace pixeltrack {

inline constexpr int kMaxStreams = 64;
inline constexpr int kMaxBatchSize = 1024;
inline constexpr int kMaxTeamSize = 256;

/// The kernels whose team sizes can be set, in the order of `RuntimeSettings::team_sizes`.
inline constexpr std::array kKernelNames = {
    "decode_words",    "plan_tiles",      "group_pixels",   "find_clusters",  "number_hits",     "make_hits",
    "list_pixels",     "load_hits",       "bin_hits",       "sort_hits",      "number_searches", "find_links",
    "find_doublets",   "kill_fishbones",  "kill_in_crowds", "find_shortcuts", "kill_shortcuts",  "chain_links",
    "find_ntuplets",   "extend_ntuplets", "walk_paths",     "store_paths",    "choose_fits",     "fit_3_hits",
    "fit_4_hits",      "fit_5_hits",      "fit_6_hits",     "cut_by_length",  "claim_doublets",  "claim_hits",
    "keep_tracks",     "rank_tracks",     "clean_by_rank",  "number_tracks",  "write_tracks",    "find_vertices",
    "find_extra_hits", "grade_tracks",    "score_longer",   "score_triplets", "write_columns"};

/// Kernels of release 0.1 that are no more. Files that give them team sizes still open, and the sizes have no effect.
inline constexpr std::array kRetiredKernelNames = {"index_pixels", "join_pixels", "chain_pixels", "keep_clusters"};

struct RuntimeSettings {
  std::string backend = "auto";          ///< names, separated by commas
  std::string instruction_set = "auto";  ///< of the cpu back end

  // For the back ends that work in batches.
  std::string devices = "all";  ///< or numbers, separated by commas
  std::int32_t streams = 0;     ///< per device; 0 for the back end's choice
  std::int32_t batch_size = 0;  ///< likewise
  float batch_wait_ms = 0.5F;   ///< how long an event may wait for its batch to fill
  std::int32_t team_size = 128;
  std::string allocator = "caching";
  std::int64_t cache_bytes = std::int64_t{4} << 30;  ///< the most unused memory of each kind to keep, per device
  /// By kernel. 0 for `team_size`, or for `kMaxTeamSize` where one team does a whole event.
  std::array<std::int32_t, kKernelNames.size()> team_sizes = {};
  std::array<std::int32_t, kRetiredKernelNames.size()> retired_team_sizes = {};
};

/// For testing pixeltrack itself, on the `checked` back end. Internal: any release may change these.
struct CheckSettings {
  bool threads = false;  ///< teams of real threads, for TSan, in place of a shuffled order
  std::int64_t seed = 1;
  std::int64_t device_bytes = std::int64_t{16} << 30;
  std::int64_t fault_at_launch = 0;  ///< 0 for never
  float capacity_scale = 1;          ///< of the room that an event gets at first, on any back end that batches
};

/// A moment of data taking.
struct RunTime {
  std::uint32_t run = 0;
  std::uint32_t lumisection = 0;

  auto operator<=>(const RunTime&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the 0 of <=>
};

/// An entry of `[[conditions]]`.
struct ConditionsSource {
  static constexpr RunTime kStart = {0, 0};
  static constexpr RunTime kEnd = {UINT32_MAX, UINT32_MAX};

  bool covers_every_run() const { return first == kStart && last == kEnd; }

  std::string name;
  std::string folder;
  RunTime first = kStart;  ///< both ends are covered
  RunTime last = kEnd;
  std::string hash = {};    ///< that the content must have; empty for any
  std::string origin = {};  ///< "FILE:LINE" of the entry, for messages; empty if it is in no file
};

/// The name under which `Settings::reconstruction` is offered.
inline constexpr const char* kDefaultPreset = "pixeltrack";

/// An entry of `[[presets]]`.
struct Preset {
  std::string name;
  std::string file;
  ReconstructionSettings reconstruction = {};  ///< as the file had it
  std::string hash = {};                       ///< of `reconstruction`; a `Catalogue` fills it in
};

struct Settings {
  ReconstructionSettings reconstruction;
  Limits limits;
  RuntimeSettings runtime;
  ServerSettings server;
  CheckSettings checks;
  std::vector<ConditionsSource> conditions;
  std::vector<Preset> presets;  ///< besides the default one
};

}  // namespace pixeltrack
