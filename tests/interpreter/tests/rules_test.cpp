// The rules of CUDA that the interpreter enforces, each with code that breaks it.
#include <gmock/gmock.h>

#include "tests/interpreter/fault.h"
#include "tests/interpreter/tests/snippet.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;

/// Empty if there is none.
std::string fault_of(const std::string& code, int seed = 1) {
  try {
    run_snippet(code, 2 * ptx::kLanes, seed);
    return "";
  } catch (const ptx::Fault& fault) {
    return fault.what();
  }
}

TEST(PtxRules, EachFaultIsNamed) {
  for (const auto& [code, cause] : {
           std::pair{"sin.approx.f32 %r0, %r1;", "lacks the opcode `sin.approx.f32`"},
           {"add.f32 %r0, %r1, %r2;", "lacks the opcode `add.f32`"},
           {"atom.global.add.f32 %r0, [in_global], %r1;", "lacks the opcode `atom.global.add.f32`"},
           {"setp.lt.s32 %p0|%p1, %r1, %r2;", "lacks this form of the opcode `setp.lt.s32`"},
           {"mov.u32 %r0, %clock;", "lacks the register `%clock`"},
           {"ld.global.u8 %r0, [in_global+4096];", "an out-of-bounds load of 1 bytes"},
           {"st.shared.u32 [in_shared+4096], 0;", "an out-of-bounds store of 4 bytes"},
           {"ld.local.u32 %r0, [in_local+-4];", "an out-of-bounds load"},
           {"atom.add.u32 %r0, [%d0], 1;", "an out-of-bounds atomic of 4 bytes at the address 0x0"},
           {"ld.global.v2.u32 {%r0, %r1}, [in_global+4];", "a misaligned load of 8 bytes"},
           {"setp.eq.u32 %p0, %t, 40; @%p0 trap;", "a trap, by warp 1"},
           {"setp.eq.u32 %p0, %t, 40; @%p0 exit; bar.sync 0;", "a barrier that some threads never reach"},
           {"setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 0; @!%p0 bar.sync 0;", "threads wait at different barriers"},
           {"bar.warp.sync 15;", "whose mask leaves it out"},
           {"setp.eq.u32 %p0, %t, 3; @%p0 bra on; bar.warp.sync -1; on: bar.sync 0;", "never reaches it"},
           {"again: bra again;", "a block that does not end in time"},
       }) {
    EXPECT_THAT(fault_of(code), HasSubstr(cause)) << code;
  }
}

/// Thread 3 runs `first`, all threads run `between`, and `other` runs `second`. Whatever the order of the warps, that
/// must be a race, or else be no fault at all.
void expect_race(bool is_race, const std::string& first, const std::string& between, int other,
                 const std::string& second) {
  const std::string code = "setp.eq.u32 %p0, %t, 3; setp.eq.u32 %p1, %t, " + std::to_string(other) + "; @%p0 " + first +
                           between + "@%p1 " + second;
  for (int seed = 1; seed <= 8; ++seed) {
    const std::string fault = fault_of(code, seed);
    EXPECT_TRUE(is_race ? fault.starts_with("a race at byte") : fault.empty()) << code << "\n" << fault;
  }
}

TEST(PtxRaces, NeedAWriteAndAPlainAccessWithNoBarrierBetween) {
  struct Access {
    const char* code;
    bool writes;
    bool is_plain;
  };
  const std::array<Access, 8> accesses = {{{"ld.shared.u32 %r1, [in_shared];", false, true},
                                           {"st.shared.u32 [in_shared], 1;", true, true},
                                           {"ld.volatile.shared.u32 %r1, [in_shared];", false, false},
                                           {"st.volatile.shared.u32 [in_shared], 1;", true, false},
                                           {"ld.relaxed.cta.shared.u32 %r1, [in_shared];", false, false},
                                           {"st.relaxed.gpu.shared.b64 [in_shared], 1;", true, false},
                                           {"atom.shared.min.s32 %r1, [in_shared], 1;", true, false},
                                           {"red.shared.add.u64 [in_shared], 1;", true, false}}};
  for (const Access& a : accesses) {
    for (const Access& b : accesses) {
      const bool conflict = (a.writes || b.writes) && (a.is_plain || b.is_plain);
      expect_race(false, a.code, "", 3, b.code);
      expect_race(conflict, a.code, "", 4, b.code);
      expect_race(false, a.code, "bar.warp.sync -1;", 4, b.code);
      expect_race(conflict, a.code, "bar.warp.sync -1;", 40, b.code);
      expect_race(false, a.code, "bar.sync 0;", 40, b.code);
    }
  }
}

TEST(PtxRaces, AreJudgedByTheByte) {
  expect_race(false, "st.shared.u8 [in_shared+1], 1;", "", 40, "st.shared.u16 [in_shared+2], 1;");
  expect_race(true, "st.shared.u8 [in_shared+15], 1;", "", 40, "ld.shared.v2.u64 {%d1, %d2}, [in_shared];");
}

TEST(PtxRaces, AreNotHiddenByTheThreadsOwnLaterAccessNorByAVote) {
  const std::string store = "st.shared.u32 [in_shared], 0;";
  const std::string add = "red.shared.add.u32 [in_shared], 1;";
  const std::string load = "ld.shared.u32 %r1, [in_shared];";
  expect_race(true, store, "@%p0 " + add, 4, add);
  expect_race(true, load, "@%p1 " + load, 4, store);
  expect_race(true, load, load, 31, store);
  expect_race(true, store, "vote.sync.any.pred %p2, %p0, -1;", 4, load);
}

}  // namespace
}  // namespace pixeltrack::test
