#pragma once

/// Marks a function that every back end may call. It is always inlined, so a copy that was compiled for one
/// instruction set is never linked in place of another's.
#if defined(__CUDACC__) || defined(__HIP__)
#define PIXELTRACK_HD __host__ __device__ inline __attribute__((always_inline))
#else
#define PIXELTRACK_HD inline __attribute__((always_inline))
#endif

/// The same for a lambda.
#define PIXELTRACK_LAMBDA __attribute__((always_inline))

/// For short loops over arrays that should stay in registers.
#if defined(__clang__) || defined(__CUDA_ARCH__)
#define PIXELTRACK_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define PIXELTRACK_UNROLL
#else
#define PIXELTRACK_UNROLL _Pragma("GCC unroll 16")
#endif
