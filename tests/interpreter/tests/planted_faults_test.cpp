// Plants faults in the PTX of the cuda back end, to show that its tests on the interpreter would notice them. Each
// fault is planted in all kernels, so the tests know none by name.
#include <regex>
#include <sstream>

#include "engine/device/device_backend.h"
#include "tests/interpreter/cuda_runtime.h"
#include "tests/support/engine.h"

extern "C" pixeltrack::Runtime* pixeltrack_runtime(const char* version, std::size_t stamp);

namespace pixeltrack::test {
namespace {

/// A fault may make a loop endless. This is about 10 ms.
constexpr ptx::Cycles kWatchdog = 20'000'000;

/// Replaces `pattern` in each line of PTX that has `opcode` in it.
ptx::Edit replace_in(const std::string& opcode, const std::string& pattern, const std::string& replacement) {
  return [=, expression = std::regex(pattern)](std::string_view ptx) {
    std::istringstream lines{std::string(ptx)};
    std::string edited;
    for (std::string line; std::getline(lines, line);) {
      edited += line.find(opcode) != std::string::npos ? std::regex_replace(line, expression, replacement) : line;
      edited += '\n';
    }
    EXPECT_TRUE(edited.find(ptx) == std::string::npos) << "no `" << opcode << "` matches " << pattern;
    return edited;
  };
}

Result reconstruct_on_cuda(const RawEvent& raw) {
  Runtime& runtime = *pixeltrack_runtime(PIXELTRACK_VERSION, kModuleStamp);
  const std::unique_ptr<Backend> backend = make_device_backend("cuda", runtime, 0, &nominal(), Settings());
  const Event event = {.fragments = raw.fragments(), .products = kEverything};
  Result result;
  std::array<Work, 1> batch = {{{&event, &result}}};
  const std::unique_ptr<Worker> worker = backend->make_worker();
  worker->reconstruct(batch);
  if (!worker->fault().empty()) throw Error(worker->fault());
  return result;
}

/// What goes wrong with an event: the interpreter's fault, or how the result differs from cpu's. Empty if nothing does.
std::string symptom_of(ptx::Edit edit) {
  const RawEvent raw = simulate({.pileup = 10});
  std::string symptom;
  ptx::restart(std::move(edit), kWatchdog);
  try {
    const testing::AssertionResult same = identical(reconstruct_on_cuda(raw), Engine()(raw));
    if (!same) symptom = std::string("a wrong result: ") + same.message();
  } catch (const Error& error) {
    symptom = error.what();
  }
  ptx::restart();
  return symptom;
}

/// The faults that a run can show, unlike those of reading the PTX.
auto is_seen_in_the_run() {
  return testing::ContainsRegex("a wrong result|a race|out-of-bounds|misaligned|does not end|a barrier|a trap");
}

TEST(PlantedFault, AnEditThatChangesNoMeaningIsNone) {
  EXPECT_EQ(symptom_of(replace_in("add.rn.f32", R"((%\w+), (%\w+);)", "$2, $1;")), "");
}

TEST(PlantedFault, MissingBarriers) {
  EXPECT_THAT(symptom_of(replace_in("bar.sync", ".*", "")), is_seen_in_the_run());
}

TEST(PlantedFault, SumsThatAreNotAtomic) {
  EXPECT_THAT(symptom_of(replace_in("atom.", R"(atom\S*?(\.global|\.shared|)\.add\.u32\s+(%\w+), (\[.*\]), (.*);)",
                                    "{ .reg .b32 sum; ld.volatile$1.u32 $2, $3; add.u32 sum, $2, $4; "
                                    "st.volatile$1.u32 $3, sum; }")),
              is_seen_in_the_run());
}

TEST(PlantedFault, AddressesThatAreOffByAByte) {
  EXPECT_THAT(symptom_of(replace_in("st.", R"((\.[uf]32\s+\[%\w+)\])", "$1+1]")),
              testing::HasSubstr("a misaligned store"));
}

TEST(PlantedFault, DivisionsThatRoundTwice) {
  EXPECT_THAT(symptom_of(replace_in("div.rn.f32", R"(div\S*\s+(%\w+), (\S+), (\S+);)",
                                    "{ .reg .f32 inverse; rcp.rn.f32 inverse, $3; mul.rn.f32 $1, $2, inverse; }")),
              testing::StartsWith("a wrong result"));
}

TEST(PlantedFault, ProductsThatTheAssemblerMayFuse) {
  EXPECT_THAT(symptom_of(replace_in("mul.rn.f32", R"(\.rn)", "")), testing::HasSubstr("lacks the opcode `mul.f32`"));
}

}  // namespace
}  // namespace pixeltrack::test
