// Kernels that nvcc has compiled, run through the stand-in for libcudart.
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "tests/interpreter/cuda_runtime.h"
#include "tests/interpreter/tests/toy_kernels.h"

namespace pixeltrack::test {
namespace {

using toys::kThreads;
using toys::Word;

class PtxRuntime : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess); }

  void TearDown() override {
    cudaFree(memory_);
    cudaStreamDestroy(stream_);
    ptx::restart();
  }

  /// Starts the kernel with a thread for each of some random words, and returns those.
  std::vector<Word> launch(void (*kernel)(Word*), unsigned blocks) {
    std::vector<Word> words(size_ = blocks * kThreads);
    std::ranges::generate(words, std::mt19937(1));
    EXPECT_EQ(cudaMallocManaged(&memory_, size_ * sizeof(Word)), cudaSuccess);
    std::ranges::copy(words, static_cast<Word*>(memory_));
    std::array<void*, 1> arguments = {static_cast<void*>(&memory_)};
    const cudaError_t error =
        cudaLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, kThreads, arguments.data(), 0, stream_);
    EXPECT_EQ(error, cudaSuccess) << cudaGetErrorString(error);
    return words;
  }

  std::string wait() const { return cudaGetErrorString(cudaStreamSynchronize(stream_)); }

  std::vector<Word> words_now() const { return {static_cast<Word*>(memory_), static_cast<Word*>(memory_) + size_}; }

 private:
  cudaStream_t stream_ = nullptr;
  void* memory_ = nullptr;
  std::size_t size_ = 0;
};

TEST_F(PtxRuntime, ArithmeticGivesWhatItDoesOnTheHost) {
  std::vector<Word> words = launch(toys::scramble_words, 100);
  for (Word i = 0; i < words.size(); ++i) words[i] = toys::scramble(words[i], i * 0x9E3779B9);
  ASSERT_EQ(wait(), "cudaSuccess");
  EXPECT_EQ(words_now(), words);
}

TEST_F(PtxRuntime, WarpsCompactWords) {
  std::vector<Word> words = launch(toys::keep_odd_words, 20);
  for (auto block = words.begin(); block != words.end(); block += kThreads) {
    std::fill(std::remove_if(block, block + kThreads, [](Word word) { return word % 2 == 0; }), block + kThreads, 0);
  }
  ASSERT_EQ(wait(), "cudaSuccess");
  EXPECT_EQ(words_now(), words);
}

TEST_F(PtxRuntime, RelaxedAtomicsOnSharedMemoryAreNoRace) {
  const std::vector<Word> words = launch(toys::sum_and_least, 1);
  ASSERT_EQ(wait(), "cudaSuccess");
  const std::vector<Word> found = words_now();
  EXPECT_EQ(std::uint64_t{found[1]} << 32 | found[0], std::accumulate(words.begin(), words.end(), std::uint64_t{0}));
  EXPECT_EQ(found[2], std::ranges::min(words));
}

TEST_F(PtxRuntime, NothingRunsUntilTheHostWaits) {
  const std::vector<Word> words = launch(toys::keep_odd_words, 1);
  EXPECT_EQ(words_now(), words);
  ASSERT_EQ(wait(), "cudaSuccess");
  EXPECT_NE(words_now(), words);
}

TEST_F(PtxRuntime, AFaultNamesItsKernelAndLineAndIsSticky) {
  launch(toys::clear_next_word, 1);
  EXPECT_THAT(wait(), testing::ContainsRegex("out-of-bounds store .* in clear_next_word, at toy_kernels.cu:[0-9]+"));
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 1), cudaErrorLaunchFailure);
}

}  // namespace
}  // namespace pixeltrack::test
