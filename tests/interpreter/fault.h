// The interpreter's one kind of error.
#pragma once

#include <stdexcept>

namespace pixeltrack::ptx {

/// A kernel has broken a rule of CUDA, or needs something that the interpreter lacks. The message says which.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace pixeltrack::ptx
