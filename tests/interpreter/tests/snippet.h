// Runs a few lines of PTX, without nvcc and without the stand-in for its runtime.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/interpreter/model.h"

namespace pixeltrack::test {

struct SnippetResult {
  std::vector<std::uint64_t> values;  ///< by thread: what it has left in `%r0` or in `%d0`, which start as 0
  ptx::Counts counts;
};

/// Runs the code in one block. It has the registers `%p0` to `%p3`, and `%h0`, `%r0` and `%d0` to `%h7`, `%r7` and
/// `%d7`, of 16, 32 and 64 bits. `%t` is the thread's index. The arrays `in_global`, which starts as zeros, `in_shared`
/// and `in_local` have 4,096 bytes each. Throws `ptx::Fault`.
SnippetResult run_snippet(const std::string& code, int threads = ptx::kLanes, std::uint64_t seed = 1);

}  // namespace pixeltrack::test
