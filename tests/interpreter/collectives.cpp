// The opcodes in which the lanes of a warp exchange values. Each lane names its partners in a mask. The executor runs
// such an opcode only once all those partners have reached it or have exited.
#include <algorithm>
#include <functional>
#include <map>

#include "tests/interpreter/lanes.h"
#include "tests/interpreter/opcodes.h"

namespace pixeltrack::ptx {
namespace {

Mask partners_of(int lane, const Instruction& instruction, const Row* rows, Mask lanes) {
  return rows[instruction.in[Instruction::kMembers]][lane] & lanes;
}

enum class Shuffle { kUp, kDown, kButterfly, kIndex };

template <Shuffle kMode>
void shuffle(const Instruction& instruction, Row* rows, Mask lanes) {
  // CUDA leaves undefined what a lane reads from a lane that takes no part.
  constexpr std::uint32_t kJunk = 0xDEADBEEF;
  Mask in_range = 0;
  write_lanes(rows + instruction.out[0], lanes, [&](int lane) {
    const auto step = static_cast<int>(rows[instruction.in[1]][lane] & 31);
    const auto clamp = static_cast<int>(rows[instruction.in[2]][lane] & 31);
    const auto segment = static_cast<int>(rows[instruction.in[2]][lane] >> 8 & 31);
    const int bound = (lane & segment) | (clamp & ~segment);
    int source = kMode == Shuffle::kUp          ? lane - step
                 : kMode == Shuffle::kDown      ? lane + step
                 : kMode == Shuffle::kButterfly ? lane ^ step
                                                : (lane & segment) | (step & ~segment);
    const bool is_in_range = kMode == Shuffle::kUp ? source >= bound : source <= bound;
    in_range |= is_in_range ? kLaneBit[lane] : 0;
    source = is_in_range ? source : lane;
    const std::uint32_t value = rows[instruction.in[0]][source];
    return (partners_of(lane, instruction, rows, lanes) >> source & 1) != 0 ? value : kJunk;
  });
  write_predicate(rows[instruction.out[1]], lanes, in_range);
}

/// A vote among each lane's partners. `Verdict` gets the mask of the partners that say yes, and that of all partners.
template <class Verdict>
void vote(const Instruction& instruction, Row* rows, Mask lanes) {
  const Mask yes = rows[instruction.in[0]][0] ^ instruction.input_flip;
  write_lanes(rows + instruction.out[0], lanes, [&](int lane) {
    const Mask partners = partners_of(lane, instruction, rows, lanes);
    return Verdict()(yes & partners, partners);
  });
}

template <class T, class Combine>
void reduce(const Instruction& instruction, Row* rows, Mask lanes) {
  const Row* const values = rows + instruction.in[0];
  Mask known = 0;
  T result = 0;
  write_lanes(rows + instruction.out[0], lanes, [&](int lane) {
    const Mask partners = partners_of(lane, instruction, rows, lanes);
    if (partners == known || partners == 0) return result;
    known = partners;
    result = read_lane<T>(values, std::countr_zero(partners));
    for_each_lane(partners & (partners - 1),
                  [&](int other) { result = Combine()(result, read_lane<T>(values, other)); });
    return result;
  });
}

/// Each lane gets the partners that hold its value. With `kAll` it gets none unless they all do.
template <class T, bool kAll>
void match(const Instruction& instruction, Row* rows, Mask lanes) {
  const Row* const values = rows + instruction.in[0];
  Mask unanimous = 0;
  write_lanes(rows + instruction.out[0], lanes, [&](int lane) {
    const Mask partners = partners_of(lane, instruction, rows, lanes);
    Mask same = 0;
    for (int other = 0; other < kLanes; ++other) {
      same |= read_lane<T>(values, other) == read_lane<T>(values, lane) ? kLaneBit[other] & partners : 0;
    }
    unanimous |= same == partners ? kLaneBit[lane] : 0;
    return kAll && same != partners ? 0 : same;
  });
  write_predicate(rows[instruction.out[1]], lanes, unanimous);
}

using Least = decltype([](auto a, auto b) { return std::min(a, b); });
using Greatest = decltype([](auto a, auto b) { return std::max(a, b); });

}  // namespace

const Operation* find_collective(const std::string& opcode) {
  static const auto* const table = new std::map<std::string, Operation>{
      {"shfl.sync.up.b32", {fastest<&shuffle<Shuffle::kUp>>(), 3}},
      {"shfl.sync.down.b32", {fastest<&shuffle<Shuffle::kDown>>(), 3}},
      {"shfl.sync.bfly.b32", {fastest<&shuffle<Shuffle::kButterfly>>(), 3}},
      {"shfl.sync.idx.b32", {fastest<&shuffle<Shuffle::kIndex>>(), 3}},
      {"vote.sync.ballot.b32", {fastest<&vote<decltype([](Mask yes, Mask) { return yes; })>>(), 1}},
      {"vote.sync.any.pred", {fastest<&vote<decltype([](Mask yes, Mask) { return yes != 0; })>>(), 1}},
      {"vote.sync.all.pred", {fastest<&vote<std::equal_to<>>>(), 1}},
      {"vote.sync.uni.pred", {&vote<decltype([](Mask yes, Mask all) { return yes == 0 || yes == all; })>, 1}},
      {"redux.sync.add.s32", {&reduce<std::uint32_t, std::plus<>>, 1}},
      {"redux.sync.add.u32", {&reduce<std::uint32_t, std::plus<>>, 1}},
      {"redux.sync.min.s32", {&reduce<std::int32_t, Least>, 1}},
      {"redux.sync.min.u32", {&reduce<std::uint32_t, Least>, 1}},
      {"redux.sync.max.s32", {&reduce<std::int32_t, Greatest>, 1}},
      {"redux.sync.max.u32", {&reduce<std::uint32_t, Greatest>, 1}},
      {"redux.sync.and.b32", {&reduce<std::uint32_t, std::bit_and<>>, 1}},
      {"redux.sync.or.b32", {&reduce<std::uint32_t, std::bit_or<>>, 1}},
      {"redux.sync.xor.b32", {&reduce<std::uint32_t, std::bit_xor<>>, 1}},
      {"match.any.sync.b32", {fastest<&match<std::uint32_t, false>>(), 1}},
      {"match.any.sync.b64", {&match<std::uint64_t, false>, 1}},
      {"match.all.sync.b32", {&match<std::uint32_t, true>, 1}},
      {"match.all.sync.b64", {&match<std::uint64_t, true>, 1}},
  };
  const auto found = table->find(opcode);
  return found == table->end() ? nullptr : &found->second;
}

}  // namespace pixeltrack::ptx
