#pragma once

/// Marks a function that every back end may call. It is always inlined, so a copy that was compiled for one
/// instruction set is never linked in place of another's.
#if defined(__CUDACC__) || defined(__HIP__)
#define PIXELTRACK_HD __host__ __device__ inline __attribute__((always_inline))
#else
#define PIXELTRACK_HD inline __attribute__((always_inline))
#endif
