#include "tests/interpreter/tests/snippet.h"

#include <cstring>

#include "tests/interpreter/decoder.h"
#include "tests/interpreter/executor.h"

namespace pixeltrack::test {
namespace {

constexpr const char* kBeforeSnippet = R"(
  .global .align 16 .b8 in_global[4096];
  .entry snippet(.param .u64 results) {
    .shared .align 16 .b8 in_shared[4096];
    .local .align 16 .b8 in_local[4096];
    .reg .pred %p<4>;
    .reg .b16 %h<8>;
    .reg .b32 %r<8>, %t;
    .reg .b64 %d<8>;
    mov.u32 %t, %tid.x;
    mov.u32 %r0, 0;
    mov.u64 %d0, 0;
)";

constexpr const char* kAfterSnippet = R"(
    cvt.u64.u32 %d1, %r0;
    or.b64 %d0, %d0, %d1;
    ld.param.u64 %d1, [results];
    mad.wide.u32 %d1, %t, 8, %d1;
    st.global.u64 [%d1], %d0;
  }
)";

}  // namespace

SnippetResult run_snippet(const std::string& code, int threads, std::uint64_t seed) {
  const ptx::Module module = ptx::parse(kBeforeSnippet + code + kAfterSnippet);
  ptx::DeviceMemory memory;
  const ptx::Program program = ptx::decode(module, "snippet", memory);
  const std::size_t bytes = threads * sizeof(std::uint64_t);
  std::byte* results = memory.allocate(bytes);
  ptx::Executor executor(memory, seed);
  executor.set_watchdog(1'000'000);
  const ptx::Profile profile = executor.run(program, {.block = {static_cast<std::uint32_t>(threads), 1, 1}},
                                            std::as_writable_bytes(std::span(&results, 1)));
  SnippetResult result = {std::vector<std::uint64_t>(threads), profile.total()};
  std::memcpy(result.values.data(), results, bytes);
  return result;
}

}  // namespace pixeltrack::test
