#include "server/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <string>
#include <utility>

namespace pixeltrack {
namespace {

/// Limits the rate of warnings with a token bucket: `kBurst` may come at once, and then `kPerSecond`.
class WarningLimit {
 public:
  bool allows() {
    const std::lock_guard lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double> passed = now - std::exchange(refilled_, now);
    tokens_ = std::min(kBurst, tokens_ + passed.count() * kPerSecond);
    if (tokens_ < 1) {
      ++suppressed_;
      return false;
    }
    --tokens_;
    return true;
  }

  std::uint64_t take_suppressed() {
    const std::lock_guard lock(mutex_);
    return std::exchange(suppressed_, 0);
  }

 private:
  static constexpr double kBurst = 20;
  static constexpr double kPerSecond = 1;

  std::mutex mutex_;
  std::chrono::steady_clock::time_point refilled_;
  double tokens_ = kBurst;
  std::uint64_t suppressed_ = 0;
};

WarningLimit warning_limit;
LogFormat log_format = LogFormat::kText;

/// Escapes all but printable ASCII, so that no client's text can start a line, end a JSON string or steer a terminal.
std::string escaped(std::string_view message) {
  constexpr std::size_t kMaxBytes = 2000;
  const bool json = log_format == LogFormat::kJson;
  std::string text;
  for (const char letter : message.substr(0, kMaxBytes)) {
    const bool printable = letter >= ' ' && letter <= '~';
    if (json && (!printable || letter == '"' || letter == '\\')) text += '\\';
    text += printable ? std::string(1, letter) : fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
  }
  if (message.size() > kMaxBytes) text += fmt::format("... and {} more bytes", message.size() - kMaxBytes);
  return text;
}

}  // namespace

void start_log(LogFormat format) {
  log_format = format;
  spdlog::set_default_logger(spdlog::stderr_color_mt("pixeltrack"));
  spdlog::set_pattern(format == LogFormat::kJson ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":"%v"})"
                                                 : "%Y-%m-%dT%T.%eZ %^%l%$: %v",
                      spdlog::pattern_time_type::utc);
}

void log(Level level, std::string_view message) {
  if (level == Level::kInfo) {
    spdlog::info(escaped(message));
  } else if (level == Level::kError) {
    spdlog::error(escaped(message));
  } else if (warning_limit.allows()) {
    spdlog::warn(escaped(message));
  }
}

void log_suppressed_warnings() {
  if (const std::uint64_t count = warning_limit.take_suppressed()) spdlog::warn("left out {} warnings", count);
}

}  // namespace pixeltrack
