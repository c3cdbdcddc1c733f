// PIXELTRACK_ASSERT states what the code relies on. Bad input must get an error instead, and never reach one.
//
// Assertions are checked where PIXELTRACK_ASSERTIONS is defined: under the sanitizers, in the kernels of the `checked`
// back end, and with the CMake option of that name. They do not follow NDEBUG, which gRPC's headers need in every
// build. A failure aborts, because an exception would be taken for a device's fault.
#pragma once

#if defined(PIXELTRACK_ASSERTIONS) && !defined(__CUDACC__) && !defined(__HIP__) && !defined(SYCL_LANGUAGE_VERSION)

#include <cstdio>
#include <cstdlib>

namespace pixeltrack {

[[noreturn]] inline void fail_assertion(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: this assertion has failed, which is a bug in pixeltrack: %s\n", file, line, condition);
  std::abort();
}

}  // namespace pixeltrack

#define PIXELTRACK_ASSERT(...) \
  ((__VA_ARGS__) ? static_cast<void>(0) : ::pixeltrack::fail_assertion(#__VA_ARGS__, __FILE__, __LINE__))

#else

// The condition is still compiled, so that it cannot go stale, but it is never evaluated.
#define PIXELTRACK_ASSERT(...) static_cast<void>(false && (__VA_ARGS__))

#endif
