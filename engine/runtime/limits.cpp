#include "engine/runtime/limits.h"

#include <fmt/core.h>

#include <array>

#include "pixeltrack/result.h"

namespace pixeltrack {
namespace {

struct LimitSetting {
  const char* name;
  std::int64_t Limits::*value;
};

const LimitSetting& setting_of(Limit limit) {
  static constexpr std::array<LimitSetting, 10> kSettings = {{{"words", &Limits::words},
                                                              {"hits", &Limits::hits},
                                                              {"hit_triples", &Limits::hit_triples},
                                                              {"link_steps", &Limits::link_steps},
                                                              {"links", &Limits::links},
                                                              {"fishbone_pairs", &Limits::fishbone_pairs},
                                                              {"ntuplets", &Limits::ntuplets},
                                                              {"pick_up_candidates", &Limits::pick_up_candidates},
                                                              {"track_pairs", &Limits::track_pairs},
                                                              {"vertex_pairs", &Limits::vertex_pairs}}};
  return kSettings.at(static_cast<std::size_t>(limit));
}

}  // namespace

std::string too_busy_message(Limit limit, const Limits& limits) {
  const LimitSetting& setting = setting_of(limit);
  return fmt::format("the event is over the setting `limits.{}`, which is {}", setting.name, limits.*setting.value);
}

void check_limit(Limit limit, std::int64_t count, const Limits& limits) {
  if (count > limits.*setting_of(limit).value) throw TooBusy(too_busy_message(limit, limits));
}

void check_reply_size(std::int64_t bytes, std::int64_t max_reply_bytes) {
  if (bytes <= max_reply_bytes) return;
  throw TooBusy(fmt::format(
      "the reply would take about {} bytes, and the setting `server.max_reply_bytes` is {}; ask for fewer products",
      bytes, max_reply_bytes));
}

void check_reply_of_tracks(const Products& wanted, std::int64_t ntuplets, std::int64_t max_reply_bytes) {
  if (wanted.rejected_tracks) check_reply_size(ntuplets * std::int64_t{sizeof(Track)}, max_reply_bytes);
}

}  // namespace pixeltrack
