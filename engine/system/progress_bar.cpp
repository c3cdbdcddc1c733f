#include "engine/system/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace pixeltrack {
namespace {

constexpr int kWidth = 30;
constexpr std::chrono::milliseconds kRedrawTime(100);
constexpr const char* kClearLine = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar() : terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::show(std::uint64_t done, double fraction) {
  if (!terminal_) return;
  const Clock::time_point now = Clock::now();
  if (visible_ && now - drawn_ < kRedrawTime) return;
  drawn_ = now;
  visible_ = true;
  if (!(fraction < 1)) fraction = 1;
  const auto events = static_cast<double>(done);
  const std::string filled(static_cast<std::size_t>(fraction * kWidth), '#');
  const std::string line =
      fmt::format("{}[{:<{}}] {:3.0f} %  {} events  {:.0f} events/s", kClearLine, filled, kWidth, 100 * fraction, done,
                  events / std::chrono::duration<double>(now - started_).count());
  std::fputs(line.c_str(), stderr);
}

void ProgressBar::erase() {
  if (visible_) std::fputs(kClearLine, stderr);
  visible_ = false;
}

}  // namespace pixeltrack
