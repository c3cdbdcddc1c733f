#include "engine/runtime/limits.h"

#include <fmt/core.h>

#include <array>

namespace pixeltrack {
namespace {

struct LimitSetting {
  const char* name;
  std::int64_t Limits::*value;
};

const LimitSetting& setting_of(Limit limit) {
  static constexpr std::array<LimitSetting, 5> kSettings = {{{"words", &Limits::words},
                                                             {"hits", &Limits::hits},
                                                             {"hit_triples", &Limits::hit_triples},
                                                             {"links", &Limits::links},
                                                             {"ntuplets", &Limits::ntuplets}}};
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

}  // namespace pixeltrack
