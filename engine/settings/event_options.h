// Beam spots and regions as text, for command lines and saved events. Each is a list of numbers with commas between
// them. Numbers that are not finite are read too, as a request may have had them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pixeltrack/event.h"

namespace pixeltrack {

/// Takes x, y and z, and perhaps the five numbers of the shape.
std::optional<BeamSpot> parse_beam_spot(std::string_view text);
std::string format_beam_spot(const BeamSpot& spot);

inline constexpr const char* kRegionForm = "ETA,PHI,DETA,DPHI[,MINZ,MAXZ]";

std::optional<Region> parse_region(std::string_view text);
std::string format_region(const Region& region);

}  // namespace pixeltrack
