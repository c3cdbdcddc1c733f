// What the opcodes give, with values worked out from their definitions, and what the model counts for them.
#include <fmt/core.h>

#include <gmock/gmock.h>

#include <set>

#include "tests/interpreter/device_memory.h"
#include "tests/interpreter/tests/snippet.h"

namespace pixeltrack::test {
namespace {

using Values = std::vector<std::uint64_t>;

void expect_in_one_thread(std::initializer_list<std::pair<const char*, std::uint64_t>> cases) {
  for (const auto& [code, value] : cases) EXPECT_EQ(run_snippet(code, 1).values[0], value) << code;
}

void expect_by_thread(const std::string& code, int (*value_of)(int), int threads = ptx::kLanes) {
  Values expected;
  for (int thread = 0; thread < threads; ++thread) expected.push_back(static_cast<std::uint32_t>(value_of(thread)));
  EXPECT_EQ(run_snippet(code, threads).values, expected) << code;
}

TEST(PtxOpcodes, Integers) {
  expect_in_one_thread({{"add.s64 %d0, 0xFFFFFFFF, 1;", 0x100000000},
                        {"mul.hi.u32 %r0, 0xFFFFFFFF, 6;", 5},
                        {"mul.hi.s32 %r0, -1, 6;", 0xFFFFFFFF},
                        {"mul.hi.u64 %d0, 0x8000000000000000, 6;", 3},
                        {"mad.hi.u32 %r0, 0x80000000, 6, 10;", 13},
                        {"mul.wide.s32 %d0, -2, 3;", 0xFFFFFFFFFFFFFFFA},
                        {"mul.wide.u32 %d0, 0xFFFFFFFE, 3;", 0x2FFFFFFFA},
                        {"mul.wide.s16 %r0, 0xFFFE, 3;", 0xFFFFFFFA},
                        {"div.s32 %r0, -7, 2;", 0xFFFFFFFD},
                        {"rem.s32 %r0, -7, 2;", 0xFFFFFFFF},
                        {"div.u32 %r0, 0xFFFFFFFE, 0xFFFFFFFF;", 0},
                        {"rem.u64 %d0, 0x500000003, 0x200000000;", 0x100000003},
                        {"min.s32 %r0, -1, 1;", 0xFFFFFFFF},
                        {"min.u32 %r0, -1, 1;", 1},
                        {"shl.b32 %r0, 1, 32;", 0},
                        {"shr.s32 %r0, 0x80000000, 99;", 0xFFFFFFFF},
                        {"cvt.s32.s8 %r0, 0x180;", 0xFFFFFF80},
                        {"add.u16 %h0, 0xFFFF, 2; cvt.u32.u16 %r0, %h0;", 1},
                        {"setp.lo.u32 %p0, 1, -1; selp.b32 %r0, 7, 8, %p0;", 7}});
}

TEST(PtxOpcodes, Bits) {
  expect_in_one_thread({{"popc.b64 %r0, 0xF0000000F1;", 9},
                        {"clz.b32 %r0, 0x00010000;", 15},
                        {"clz.b64 %r0, 0;", 64},
                        {"brev.b32 %r0, 0x00000013;", 0xC8000000},
                        {"brev.b64 %d0, 6;", 0x6000000000000000},
                        {"bfind.u32 %r0, 0;", 0xFFFFFFFF},
                        {"bfind.s32 %r0, -9;", 3},
                        {"bfind.shiftamt.u32 %r0, 0x100;", 23},
                        {"bfe.u32 %r0, 0x12345678, 8, 12;", 0x456},
                        {"bfe.s32 %r0, 0x00000A00, 8, 4;", 0xFFFFFFFA},
                        {"bfe.s32 %r0, 0x80000000, 28, 8;", 0xFFFFFFF8},
                        {"bfe.u64 %d0, 0xAB00000000, 28, 12;", 0xAB0},
                        {"bfi.b32 %r0, 0xFAB, 0x11111111, 4, 8;", 0x11111AB1},
                        {"bfi.b32 %r0, 0xAB, 0, 28, 8;", 0xB0000000},
                        {"prmt.b32 %r0, 0x33221100, 0x77665544, 0x0257;", 0x00225577},
                        {"prmt.b32 %r0, 0x00007F80, 0, 0x9880;", 0x00FFFF80},
                        {"shf.l.wrap.b32 %r0, 0xAB000000, 0x12345678, 40;", 0x345678AB},
                        {"shf.r.wrap.b32 %r0, 0x12345678, 0xAB, 8;", 0xAB123456},
                        {"shf.r.clamp.b32 %r0, 0x12345678, 0xAB, 40;", 0xAB},
                        {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A;", 0x1A},
                        {"mov.b64 {%r1, %r2}, 0x500000007; mov.b64 %d0, {%r2, %r1};", 0x700000005}});
}

TEST(PtxOpcodes, Floats) {
  // 0f3F800800 is 1 + 2^-12. Its square has a last term of 2^-24, which only a fused sum keeps.
  expect_in_one_thread({{"fma.rn.f32 %r0, 0f3F800800, 0f3F800800, 0fBF801000;", 0x33800000},
                        {"mul.rn.f32 %r0, 0f3F800800, 0f3F800800;", 0x3F801000},
                        {"mul.rn.f32 %r0, 0f00800000, 0f3F000000;", 0x00400000},
                        {"sqrt.rn.f32 %r0, 0fBF800000;", 0x7FFFFFFF},
                        {"min.f32 %r0, 0f7FC00000, 0f40000000;", 0x40000000},
                        {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
                        {"copysign.f32 %r0, 0fBF800000, 0f40000000;", 0xC0000000},
                        {"setp.ne.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 7, 8, %p0;", 8},
                        {"setp.geu.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 7, 8, %p0;", 7},
                        {"cvt.rni.s32.f32 %r0, 0f40200000;", 2},
                        {"cvt.rmi.s32.f32 %r0, 0fBF000000;", 0xFFFFFFFF},
                        {"cvt.rzi.s32.f32 %r0, 0f7F000000;", 0x7FFFFFFF},
                        {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
                        {"cvt.rzi.s64.f32 %d0, 0fD0000000;", 0xFFFFFFFE00000000},
                        {"cvt.rn.f32.s32 %r0, 0x1000003;", 0x4B800002},
                        {"cvt.sat.f32.f32 %r0, 0f40000000;", 0x3F800000},
                        {"div.rn.f64 %d0, 0d3FF0000000000000, 0d4008000000000000;", 0x3FD5555555555555},
                        {"cvt.rn.f32.f64 %r0, 0d3FD5555555555555;", 0x3EAAAAAB}});
}

TEST(PtxOpcodes, LoadsAndStoresInEverySpace) {
  for (const std::string space : {"global", "shared", "local"}) {
    SCOPED_TRACE(space);
    const std::string stored = fmt::format("mov.u64 %d1, in_{0}; st.{0}.v4.u32 [%d1+16], {{1, 2, 0x8384, 4}};", space);
    const auto after_store = [&](const std::string& code) { return run_snippet(stored + code, 1).values[0]; };
    EXPECT_EQ(after_store("ld." + space + ".v2.u64 {%d2, %d0}, [%d1+16];"), 0x400008384);
    EXPECT_EQ(after_store("ld." + space + ".v4.u8 {%h0, %r0, _, _}, [%d1+24];"), 0x83);
    EXPECT_EQ(after_store("ld." + space + ".s16 %d0, [%d1+24];"), 0xFFFFFFFFFFFF8384);
    EXPECT_EQ(after_store("cvta." + space + ".u64 %d2, %d1; ld.u32 %r0, [%d2+20];"), 2);
    EXPECT_EQ(after_store("cvta." + space + ".u64 %d2, %d1; isspacep.shared %p0, %d2; selp.b32 %r0, 1, 0, %p0;"),
              space == "shared");
  }
  expect_by_thread("st.local.u32 [in_local+8], %t; ld.local.u32 %r0, [in_local+8];", [](int t) { return t; });
}

TEST(PtxMemory, StartsAsJunkAndKeepsEachWriteToItself) {
  constexpr std::size_t kBytes = (9 << 20) + 1;
  ptx::DeviceMemory memory;
  for (int allocation = 0; allocation < 2; ++allocation) {
    std::byte* const bytes = memory.allocate(kBytes);
    bytes[allocation] = std::byte{0};
    EXPECT_EQ(std::count(bytes, bytes + kBytes, ptx::kJunkByte), kBytes - 1);
  }
  EXPECT_EQ(memory.allocate(std::size_t{1} << 60), nullptr);
  expect_in_one_thread(
      {{"ld.shared.u32 %r0, [in_shared];", 0xCDCDCDCD}, {"ld.local.u32 %r0, [in_local];", 0xCDCDCDCD}});
}

TEST(PtxOpcodes, AtomicsGiveTheOldValueAndLeaveTheNew) {
  struct Case {
    std::string opcode;
    std::uint64_t old;
    std::string operands;
    std::uint64_t updated;
  };
  for (const Case& test : {Case{"add.u32", 0xFFFFFFFF, "3", 2},
                           {"add.u64", 0xFFFFFFFF, "3", 0x100000002},
                           {"min.s32", 5, "-1", 0xFFFFFFFF},
                           {"min.u32", 5, "-1", 5},
                           {"max.s64", 5, "-1", 5},
                           {"min.u64", 0x200000001, "0x100000002", 0x100000002},
                           {"and.b32", 6, "3", 2},
                           {"or.b64", 6, "0x100000003", 0x100000007},
                           {"xor.b32", 6, "3", 5},
                           {"exch.b64", 6, "0x100000003", 0x100000003},
                           {"cas.b32", 6, "6, 9", 9},
                           {"cas.b64", 6, "0x100000006, 9", 6},
                           {"inc.u32", 6, "6", 0},
                           {"dec.u32", 0, "6", 6}}) {
    for (const std::string space : {"global", "shared"}) {
      const std::string place = "[in_" + space + "]";
      std::string code = fmt::format("st.{}.u64 {}, {};", space, place, test.old);
      code += "atom." + space + "." + test.opcode + (test.opcode.ends_with("64") ? " %d0, " : " %r0, ");
      code += place + ", " + test.operands + ";";
      EXPECT_EQ(run_snippet(code, 1).values[0], test.old) << code;
      code += fmt::format("mov.u32 %r0, 0; ld.{}.u64 %d0, {};", space, place);
      EXPECT_EQ(run_snippet(code, 1).values[0], test.updated) << code;
    }
  }
}

TEST(PtxOpcodes, ThreadsTakeTheirTurnsInAnOrderThatTheSeedDecides) {
  const auto tickets = [](int seed) {
    return run_snippet("atom.global.add.u32 %r0, [in_global], 1;", 200, seed).values;
  };
  const Values first = tickets(1);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 200);
  EXPECT_THAT(first, testing::Each(testing::Lt(200)));
  EXPECT_EQ(tickets(1), first);
  EXPECT_NE(tickets(2), first);
}

TEST(PtxOpcodes, ShufflesAndVotes) {
  expect_by_thread("shfl.sync.up.b32 %r0, %t, 3, 0, -1;", [](int t) { return t < 3 ? t : t - 3; });
  expect_by_thread("shfl.sync.down.b32 %r1|%p0, %t, 3, 0x181F, -1; selp.b32 %r0, %r1, 99, %p0;",
                   [](int t) { return t % 8 < 5 ? t + 3 : 99; });
  expect_by_thread(
      "shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", [](int t) { return t ^ 5; }, 64);
  expect_by_thread("shfl.sync.idx.b32 %r0, %t, 18, 0x101F, -1;", [](int t) { return t / 16 * 16 + 2; });
  const std::string few = "setp.lt.u32 %p0, %t, 5;";
  expect_by_thread(
      few + "vote.sync.ballot.b32 %r0, !%p0, -1;", [](int t) { return t < 32 ? ~31 : 255; }, 40);
  expect_by_thread(
      few + "vote.sync.any.pred %p1, %p0, -1; @%p1 mov.u32 %r0, 1;", [](int t) { return 1 - t / 32; }, 64);
  expect_by_thread(
      few + "vote.sync.all.pred %p1, !%p0, -1; @%p1 mov.u32 %r0, 1;", [](int t) { return t / 32; }, 64);
  expect_by_thread(few + "@%p0 redux.sync.add.u32 %r0, %t, 31;", [](int t) { return t < 5 ? 10 : 0; });
  expect_by_thread(few + "@!%p0 activemask.b32 %r0;", [](int t) { return t < 5 ? 0 : ~31; });
  expect_by_thread(
      few + "bar.red.popc.u32 %r0, 0, !%p0;", [](int) { return 65; }, 70);
  expect_by_thread("shr.u32 %r1, %t, 2; match.any.sync.b32 %r0, %r1, -1;", [](int t) { return 15 << t / 4 * 4; });
}

TEST(PtxOpcodes, LanesThatLeaveALoopEarlyWaitForTheOthers) {
  expect_by_thread(R"(mov.u32 %r1, 0;
    again: add.u32 %r0, %r0, %r1; add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t; @%p0 bra again;
    activemask.b32 %r2; add.u32 %r0, %r0, %r2;)",
                   [](int t) { return t * (t + 1) / 2 - 1; });
}

TEST(PtxModel, CountsLinesSectorsAndBankConflicts) {
  const ptx::Counts frame = run_snippet("").counts;
  const auto with_stride = [&](int bytes, const std::string& space, const std::string& access) {
    const std::string address =
        "mov.u64 %d1, in_" + space + "; mad.wide.u32 %d1, %t, " + std::to_string(bytes) + ", %d1;";
    const ptx::Counts counts = run_snippet(address + access).counts;
    return std::array{counts.instructions - frame.instructions, counts.l1_passes - frame.l1_passes,
                      counts.l2_sectors - frame.l2_sectors, counts.l2_atomics - frame.l2_atomics};
  };
  using testing::ElementsAre;
  EXPECT_THAT(with_stride(4, "global", "ld.u32 %r1, [%d1];"), ElementsAre(2, 1, 4, 0));
  EXPECT_THAT(with_stride(64, "global", "ld.u32 %r1, [%d1];"), ElementsAre(2, 16, 32, 0));
  EXPECT_THAT(with_stride(4, "global", "ld.u32 %r1, [%d1]; ld.u32 %r1, [%d1];"), ElementsAre(3, 2, 4, 0));
  EXPECT_THAT(with_stride(0, "global", "red.add.u32 [%d1], 1;"), ElementsAre(2, 1, 1, 32));
  EXPECT_THAT(with_stride(12, "shared", "ld.shared.u32 %r1, [%d1];"), ElementsAre(2, 1, 0, 0));
  EXPECT_THAT(with_stride(32, "shared", "ld.shared.u32 %r1, [%d1];"), ElementsAre(2, 8, 0, 0));
  EXPECT_THAT(with_stride(16, "shared", "ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [%d1];"), ElementsAre(2, 4, 0, 0));
  EXPECT_THAT(with_stride(0, "shared", "red.shared.add.u32 [%d1], 1;"), ElementsAre(2, 32, 0, 0));
}

}  // namespace
}  // namespace pixeltrack::test
