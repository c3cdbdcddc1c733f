#include "engine/settings/event_options.h"

#include <fmt/core.h>

#include <charconv>
#include <vector>

namespace pixeltrack {
namespace {

/// Gives nothing unless all of the text is such a list. Spaces and a plus sign may come before a number.
std::vector<float> parse_numbers(std::string_view text) {
  std::vector<float> numbers;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    while (next != end && (*next == ' ' || *next == '+')) ++next;
    const std::from_chars_result read = std::from_chars(next, end, numbers.emplace_back());
    next = read.ptr;
    if (read.ec != std::errc() || (next != end && *next != ',')) return {};
    if (next == end) return numbers;
  }
}

}  // namespace

std::optional<BeamSpot> parse_beam_spot(std::string_view text) {
  const std::vector<float> n = parse_numbers(text);
  if (n.size() == 3) return BeamSpot{n[0], n[1], n[2]};
  if (n.size() == 8) return BeamSpot{n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7]};
  return std::nullopt;
}

std::string format_beam_spot(const BeamSpot& spot) {
  std::string text = fmt::format("{},{},{}", spot.x, spot.y, spot.z);
  if (BeamSpot{0, 0, 0, spot.sigma_x, spot.sigma_y, spot.sigma_z, spot.dx_dz, spot.dy_dz} == BeamSpot()) return text;
  return fmt::format("{},{},{},{},{},{}", text, spot.sigma_x, spot.sigma_y, spot.sigma_z, spot.dx_dz, spot.dy_dz);
}

std::optional<Region> parse_region(std::string_view text) {
  const std::vector<float> n = parse_numbers(text);
  if (n.size() == 4) return Region{n[0], n[1], n[2], n[3]};
  if (n.size() == 6) return Region{n[0], n[1], n[2], n[3], n[4], n[5]};
  return std::nullopt;
}

std::string format_region(const Region& region) {
  return fmt::format("{},{},{},{},{},{}", region.eta, region.phi, region.delta_eta, region.delta_phi, region.min_z,
                     region.max_z);
}

}  // namespace pixeltrack
