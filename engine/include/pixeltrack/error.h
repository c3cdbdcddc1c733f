#pragma once

#include <stdexcept>

/// Marks what the shared library exports. Everything else is internal.
#define PIXELTRACK_API __attribute__((visibility("default")))

namespace pixeltrack {

/// A file, setting or argument that cannot be used. The message names it and gives the cause.
class PIXELTRACK_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace pixeltrack
