// The tables that scripts/gpu-model prints.
#pragma once

#include <span>
#include <string>

#include "tests/interpreter/model.h"

namespace pixeltrack::ptx {

/// A row for each launch, with its counts and modelled times per event.
void print_kernels(std::span<const Profile> launches, std::size_t events);

/// The lines of source that cost most in each launch whose kernel has `part` in its name. Throws if none has.
void print_lines(std::span<const Profile> launches, std::size_t events, const std::string& part);

/// The modelled time of the whole batch, and then the figures per event.
void print_totals(std::span<const Profile> launches, std::size_t events);

}  // namespace pixeltrack::ptx
