#include <cuda/atomic>

#include "tests/interpreter/tests/toy_kernels.h"

namespace pixeltrack::toys {

constexpr unsigned kWholeWarp = ~0U;

__global__ void scramble_words(Word* words) {
  const Word index = blockIdx.x * kThreads + threadIdx.x;
  words[index] = scramble(words[index], index * 0x9E3779B9);
}

__global__ void keep_odd_words(Word* words) {
  constexpr int kWarps = kThreads / 32;
  __shared__ int counts[kWarps];
  __shared__ alignas(uint4) Word kept[kThreads];
  words += blockIdx.x * kThreads;
  const unsigned lane = threadIdx.x % 32;
  const Word word = words[threadIdx.x];
  const unsigned odd = __ballot_sync(kWholeWarp, word % 2 == 1);
  if (lane == 0) counts[threadIdx.x / 32] = __popc(odd);
  kept[threadIdx.x] = 0;
  __syncthreads();

  int end = lane < kWarps ? counts[lane] : 0;
  for (unsigned step = 1; step < kWarps; step *= 2) {
    const int before = __shfl_up_sync(kWholeWarp, end, step);
    if (lane >= step) end += before;
  }
  end = __shfl_sync(kWholeWarp, end, threadIdx.x / 32);
  if (word % 2 == 1) kept[end - __popc(odd >> lane)] = word;
  __syncthreads();

  if (threadIdx.x < kThreads / 4) reinterpret_cast<uint4*>(words)[lane] = reinterpret_cast<uint4*>(kept)[lane];
}

__global__ void sum_and_least(Word* words) {
  constexpr auto kRelaxed = cuda::memory_order_relaxed;
  __shared__ unsigned long long sum;
  __shared__ Word least;
  if (threadIdx.x == 0) {
    sum = 0;
    least = ~Word{0};
  }
  __syncthreads();

  const Word word = words[threadIdx.x];
  atomicAdd(&sum, word);
  const cuda::atomic_ref<Word, cuda::thread_scope_block> atomic(least);
  for (Word held = atomic.load(kRelaxed); word < held && !atomic.compare_exchange_weak(held, word, kRelaxed);) continue;
  __syncthreads();

  if (threadIdx.x == 0) *reinterpret_cast<unsigned long long*>(words) = sum;
  if (threadIdx.x == 2) words[2] = least;
}

__global__ void clear_next_word(Word* words) {
  words[threadIdx.x + 1] = 0;
}

}  // namespace pixeltrack::toys
