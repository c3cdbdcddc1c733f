// The opcodes in which each lane works by itself on registers.
//
// Of the floating-point opcodes there are only those that IEEE 754 defines to the bit. An approximation, a flush to
// zero, or an `add.f32` that ptxas may fuse with a product would not give the bits of the other back ends.
#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <utility>

#include "tests/interpreter/lanes.h"
#include "tests/interpreter/opcodes.h"

namespace pixeltrack::ptx {
namespace {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;
using S16 = std::int16_t;
using S32 = std::int32_t;
using S64 = std::int64_t;

template <class T>
constexpr U32 kBits = 8 * sizeof(T);

/// The suffix that PTX has for the type, such as `.s32`.
template <class T>
std::string suffix() {
  return (std::is_floating_point_v<T> ? ".f" : std::is_signed_v<T> ? ".s" : ".u") + std::to_string(kBits<T>);
}

/// An integer of the same sign and twice the bits.
template <class T>
using Wide =
    std::conditional_t<std::is_signed_v<T>,
                       std::conditional_t<sizeof(T) == 8, __int128_t, std::conditional_t<sizeof(T) == 4, S64, S32>>,
                       std::conditional_t<sizeof(T) == 8, __uint128_t, std::conditional_t<sizeof(T) == 4, U64, U32>>>;

/// Runs a formula in every lane. The types of its parameters say how the registers are read.
template <class Formula, class... Inputs>
void in_each_lane(const Instruction& instruction, Row* rows, Mask lanes) {
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    const std::array<const Row*, sizeof...(Inputs)> in = {rows + instruction.in[kIndex]...};
    write_lanes(rows + instruction.out[0], lanes,
                [&](int lane) { return Formula()(read_lane<Inputs>(in[kIndex], lane)...); });
  }
  (std::index_sequence_for<Inputs...>());
}

template <class Formula, class Result, class... Inputs>
Operation operation_of(Result (Formula::* /*call*/)(Inputs...) const) {
  return {fastest<&in_each_lane<Formula, Inputs...>>(), sizeof...(Inputs)};
}

template <class Formula>
void on_predicates(const Instruction& instruction, Row* rows, Mask lanes) {
  write_predicate(rows[instruction.out[0]], lanes, Formula()(rows[instruction.in[0]][0], rows[instruction.in[1]][0]));
}

/// Computes `add.s64` on the two rows of 32 bits, which is faster than the general way. Most addresses are made by it.
void add_halves(const Instruction& instruction, Row* rows, Mask lanes) {
  const Row* const a = rows + instruction.in[0];
  const Row* const b = rows + instruction.in[1];
  Row low;
  Row high;
  for (int lane = 0; lane < kLanes; ++lane) {
    low[lane] = a[0][lane] + b[0][lane];
    high[lane] = a[1][lane] + b[1][lane] + (low[lane] < a[0][lane] ? 1 : 0);
  }
  write_row(rows[instruction.out[0]], lanes, low);
  write_row(rows[instruction.out[0] + 1], lanes, high);
}

template <class Whole>
void split(const Instruction& instruction, Row* rows, Mask lanes) {
  for (const int half : {0, 1}) {
    write_lanes(rows + instruction.out[half], lanes, [&](int lane) {
      return static_cast<U32>(read_lane<Whole>(rows + instruction.in[0], lane) >> half * kBits<Whole> / 2);
    });
  }
}

/// Division by zero gives an unspecified value, and no fault.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  if constexpr (sizeof(T) == 8) {
    return static_cast<T>(Wide<T>{a} / b);
  } else {
    // This is exact, as the error of the rounding is less than 1 / b.
    return static_cast<T>(static_cast<S64>(static_cast<double>(a) / b));
  }
}

template <class T>
T extract_field(T value, U32 position, U32 length) {
  position &= 0xFF;
  length &= 0xFF;
  if (length == 0) return 0;
  const Wide<T> shifted = Wide<T>{value} >> std::min(position, kBits<T>);
  const U32 unused = 2 * kBits<T> - std::min(length, kBits<T>);
  return static_cast<T>(shifted << unused >> unused);
}

template <class T>
T insert_field(T field, T base, U32 position, U32 length) {
  position = std::min(position & 0xFF, kBits<T>);
  const Wide<T> mask = ((Wide<T>{1} << std::min(length & 0xFF, kBits<T>)) - 1) << position;
  return static_cast<T>((base & ~mask) | (Wide<T>{field} << position & mask));
}

template <class T>
T reverse_bits(T value) {
  T reversed = 0;
  for (U32 bit = 0; bit < kBits<T>; ++bit) reversed |= (value >> bit & 1) << (kBits<T> - 1 - bit);
  return reversed;
}

/// How many bits it takes to hold the value, without its sign.
template <class T>
U32 significant_bits(T value) {
  return std::bit_width(static_cast<std::make_unsigned_t<T>>(std::cmp_less(value, 0) ? ~value : value));
}

/// Each nibble of the selector chooses one of the eight bytes, or with its top bit that byte's sign.
U32 permute_bytes(U32 a, U32 b, U32 selector) {
  U32 result = 0;
  for (int place = 0; place < 4; ++place) {
    const U32 nibble = selector >> 4 * place;
    const U32 byte = ((nibble & 4) == 0 ? a : b) >> 8 * (nibble & 3) & 0xFF;
    result |= ((nibble & 8) == 0 ? byte : (byte >> 7) * 0xFF) << 8 * place;
  }
  return result;
}

U32 look_up_bits(U32 a, U32 b, U32 c, U32 table) {
  U32 result = 0;
  for (int row = 0; row < 8; ++row) {
    result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c) & -(table >> row & 1);
  }
  return result;
}

/// Converts a whole floating-point number to an integer, and saturates. NaN gives 0, or only the top bit if either type
/// has 64 bits.
template <class T, class F>
T saturate(F whole) {
  using Limits = std::numeric_limits<T>;
  if (whole >= static_cast<F>(Limits::max())) return Limits::max();
  if (whole <= static_cast<F>(Limits::min())) return Limits::min();
  if (!std::isnan(whole)) return static_cast<T>(whole);
  return sizeof(T) == 8 || sizeof(F) == 8 ? static_cast<T>(U64{1} << (kBits<T> - 1)) : 0;
}

class ArithmeticTable {
 public:
  ArithmeticTable() {
    // The low 16 bits of these results depend only on the low 16 bits of the inputs.
    add_signless<U32>({"16", "32"});
    add_signless<U64>({"64"});
    operations_["add.s64"] = operations_["add.u64"] = {fastest<&add_halves>(), 2};
    add_integers<S16>();
    add_integers<U16>();
    add_integers<S32>();
    add_integers<U32>();
    add_integers<S64>();
    add_integers<U64>();
    add_conversions_from<std::int8_t>();
    add_conversions_from<std::uint8_t>();
    add_bit_fields<U32>();
    add_bit_fields<U64>();
    add_shuffles_of_bits();
    add_floats<float>();
    add_floats<double>();
    add("copysign.f32", [](U32 sign, U32 size) { return (sign & 0x80000000) | (size & 0x7FFFFFFF); });
    add("copysign.f64", [](double sign, double size) { return std::copysign(size, sign); });
    add("cvt.f64.f32", [](float a) { return double{a}; });
    add("cvt.rn.f32.f64", [](double a) { return static_cast<float>(a); });
    // nvcc makes this of a clamp to the range from 0 to 1. NaN gives 0.
    add("cvt.sat.f32.f32", [](float a) { return a > 0 ? std::min(a, 1.F) : 0.F; });
    add_predicates();
    add_addresses();
  }

  const Operation* find(const std::string& opcode) const {
    const auto found = operations_.find(opcode);
    return found == operations_.end() ? nullptr : &found->second;
  }

 private:
  template <class Formula>
  void add(const std::string& opcode, Formula /*formula*/) {
    operations_[opcode] = operation_of(&Formula::operator());
  }

  void alias(const std::string& opcode, const std::string& same) { operations_[opcode] = operations_.at(same); }

  template <class T>
  void add_signless(std::initializer_list<std::string> widths) {
    for (const std::string& width : widths) {
      for (const std::string& type : {".b" + width, ".s" + width, ".u" + width, ".f" + width}) {
        add("mov" + type, [](T a) { return a; });
        add("selp" + type, [](T a, T b, bool first) { return first ? a : b; });
      }
      for (const std::string& type : {".s" + width, ".u" + width}) {
        add("add" + type, [](T a, T b) { return a + b; });
        add("sub" + type, [](T a, T b) { return a - b; });
        add("mul.lo" + type, [](T a, T b) { return a * b; });
        add("mad.lo" + type, [](T a, T b, T c) { return a * b + c; });
      }
      add("neg.s" + width, [](T a) { return -a; });
      add("not.b" + width, [](T a) { return ~a; });
      add("and.b" + width, [](T a, T b) { return a & b; });
      add("or.b" + width, [](T a, T b) { return a | b; });
      add("xor.b" + width, [](T a, T b) { return a ^ b; });
      add("shl.b" + width, [](T a, U32 count) { return count < kBits<T> ? a << count : 0; });
    }
  }

  template <class T>
  void add_integers() {
    using Unsigned = std::make_unsigned_t<T>;
    const std::string type = suffix<T>();
    add("min" + type, [](T a, T b) { return a < b ? a : b; });
    add("max" + type, [](T a, T b) { return a < b ? b : a; });
    add("div" + type, [](T a, T b) { return quotient(a, b); });
    add("rem" + type, [](T a, T b) { return static_cast<T>(a - Wide<T>{quotient(a, b)} * b); });
    add("mul.hi" + type, [](T a, T b) { return static_cast<T>(Wide<T>{a} * b >> kBits<T>); });
    add("mad.hi" + type, [](T a, T b, Unsigned c) { return static_cast<Unsigned>((Wide<T>{a} * b >> kBits<T>)+c); });
    if constexpr (sizeof(T) < 8) {
      add("mul.wide" + type, [](T a, T b) { return Wide<T>{a} * b; });
      add("mad.wide" + type, [](T a, T b, Wide<Unsigned> c) { return Wide<T>{a} * b + c; });
    }
    add("setp.lt" + type, [](T a, T b) { return a < b; });
    add("setp.le" + type, [](T a, T b) { return a <= b; });
    add("setp.gt" + type, [](T a, T b) { return a > b; });
    add("setp.ge" + type, [](T a, T b) { return a >= b; });
    if constexpr (std::is_signed_v<T>) {
      add("abs" + type, [](T a) { return static_cast<Unsigned>(a < 0 ? -static_cast<Unsigned>(a) : a); });
      add("shr" + type, [](T a, U32 count) { return static_cast<T>(a >> std::min(count, kBits<T> - 1)); });
    } else {
      const std::string width = std::to_string(kBits<T>);
      add("shr" + type, [](T a, U32 count) { return static_cast<T>(count < kBits<T> ? a >> count : 0); });
      alias("shr.b" + width, "shr" + type);
      alias("setp.lo" + type, "setp.lt" + type);
      alias("setp.ls" + type, "setp.le" + type);
      alias("setp.hi" + type, "setp.gt" + type);
      alias("setp.hs" + type, "setp.ge" + type);
      for (const std::string& any : {".b" + width, ".s" + width, type}) {
        add("setp.eq" + any, [](T a, T b) { return a == b; });
        add("setp.ne" + any, [](T a, T b) { return a != b; });
      }
    }
    add_conversions_from<T>();
  }

  template <class T>
  void add_conversions_from() {
    const std::string type = suffix<T>();
    add("cvt.s8" + type, [](T a) { return static_cast<std::int8_t>(a); });
    add("cvt.u8" + type, [](T a) { return static_cast<std::uint8_t>(a); });
    add("cvt.s16" + type, [](T a) { return static_cast<S16>(a); });
    add("cvt.u16" + type, [](T a) { return static_cast<U16>(a); });
    add("cvt.u32" + type, [](T a) { return static_cast<U32>(a); });
    add("cvt.u64" + type, [](T a) { return static_cast<U64>(a); });
    add("cvt.rn.f32" + type, [](T a) { return static_cast<float>(a); });
    add("cvt.rn.f64" + type, [](T a) { return static_cast<double>(a); });
    alias("cvt.s32" + type, "cvt.u32" + type);
    alias("cvt.s64" + type, "cvt.u64" + type);
  }

  template <class T>
  void add_bit_fields() {
    const std::string bits = ".b" + std::to_string(kBits<T>);
    add("popc" + bits, [](T a) { return std::popcount(a); });
    add("clz" + bits, [](T a) { return std::countl_zero(a); });
    add("brev" + bits, [](T a) { return reverse_bits(a); });
    add("bfi" + bits, [](T field, T base, U32 at, U32 length) { return insert_field(field, base, at, length); });
    add_bit_searches<T>();
    add_bit_searches<std::make_signed_t<T>>();
  }

  template <class T>
  void add_bit_searches() {
    add("bfe" + suffix<T>(), [](T a, U32 at, U32 length) { return extract_field(a, at, length); });
    add("bfind" + suffix<T>(), [](T a) { return significant_bits(a) - 1; });
    add("bfind.shiftamt" + suffix<T>(),
        [](T a) { return significant_bits(a) == 0 ? ~U32{0} : kBits<T> - significant_bits(a); });
  }

  void add_shuffles_of_bits() {
    static constexpr auto kJoin = [](U32 low, U32 high) { return U64{high} << 32 | low; };
    add("prmt.b32", [](U32 a, U32 b, U32 selector) { return permute_bytes(a, b, selector); });
    add("lop3.b32", [](U32 a, U32 b, U32 c, U32 table) { return look_up_bits(a, b, c, table); });
    add("shf.l.wrap.b32", [](U32 a, U32 b, U32 n) { return static_cast<U32>(kJoin(a, b) << (n & 31) >> 32); });
    add("shf.r.wrap.b32", [](U32 a, U32 b, U32 n) { return static_cast<U32>(kJoin(a, b) >> (n & 31)); });
    add("shf.l.clamp.b32", [](U32 a, U32 b, U32 n) { return static_cast<U32>(kJoin(a, b) << std::min(n, 32U) >> 32); });
    add("shf.r.clamp.b32", [](U32 a, U32 b, U32 n) { return static_cast<U32>(kJoin(a, b) >> std::min(n, 32U)); });
    add("join.b32", [](U16 low, U16 high) { return U32{high} << 16 | low; });
    add("join.b64", [](U32 low, U32 high) { return kJoin(low, high); });
    operations_["split.b32"] = {&split<U32>, 1};
    operations_["split.b64"] = {&split<U64>, 1};
  }

  template <class F>
  void add_floats() {
    const std::string type = suffix<F>();
    add("add.rn" + type, [](F a, F b) { return a + b; });
    add("sub.rn" + type, [](F a, F b) { return a - b; });
    add("mul.rn" + type, [](F a, F b) { return a * b; });
    add("div.rn" + type, [](F a, F b) { return a / b; });
    add("fma.rn" + type, [](F a, F b, F c) { return std::fma(a, b, c); });
    add("rcp.rn" + type, [](F a) { return 1 / a; });
    add("sqrt.rn" + type, [](F a) { return std::sqrt(a); });
    add("abs" + type, [](F a) { return std::abs(a); });
    add("neg" + type, [](F a) { return -a; });
    // A NaN loses to any number, and -0 is less than +0.
    add("min" + type, [](F a, F b) { return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b; });
    add("max" + type, [](F a, F b) { return std::isnan(b) || a > b || (a == b && std::signbit(b)) ? a : b; });
    add_float_comparisons<F>();
    add_rounding<F, decltype([](F a) { return std::trunc(a); })>("cvt.rzi");
    add_rounding<F, decltype([](F a) { return std::nearbyint(a); })>("cvt.rni");
    add_rounding<F, decltype([](F a) { return std::floor(a); })>("cvt.rmi");
    add_rounding<F, decltype([](F a) { return std::ceil(a); })>("cvt.rpi");
  }

  /// Comparisons whose names end in `u` also hold if either number is NaN.
  template <class F>
  void add_float_comparisons() {
    const std::string type = suffix<F>();
    add("setp.eq" + type, [](F a, F b) { return a == b; });
    add("setp.ne" + type, [](F a, F b) { return a < b || a > b; });
    add("setp.lt" + type, [](F a, F b) { return a < b; });
    add("setp.le" + type, [](F a, F b) { return a <= b; });
    add("setp.gt" + type, [](F a, F b) { return a > b; });
    add("setp.ge" + type, [](F a, F b) { return a >= b; });
    add("setp.equ" + type, [](F a, F b) { return !(a < b || a > b); });
    add("setp.neu" + type, [](F a, F b) { return a != b; });
    add("setp.ltu" + type, [](F a, F b) { return !(a >= b); });
    add("setp.leu" + type, [](F a, F b) { return !(a > b); });
    add("setp.gtu" + type, [](F a, F b) { return !(a <= b); });
    add("setp.geu" + type, [](F a, F b) { return !(a < b); });
    add("setp.num" + type, [](F a, F b) { return !std::isunordered(a, b); });
    add("setp.nan" + type, [](F a, F b) { return std::isunordered(a, b); });
  }

  template <class F, class Round>
  void add_rounding(const std::string& opcode) {
    const std::string from = suffix<F>();
    add(opcode + from + from, [](F a) { return Round()(a); });
    add(opcode + ".s16" + from, [](F a) { return saturate<S16>(Round()(a)); });
    add(opcode + ".u16" + from, [](F a) { return saturate<U16>(Round()(a)); });
    add(opcode + ".s32" + from, [](F a) { return saturate<S32>(Round()(a)); });
    add(opcode + ".u32" + from, [](F a) { return saturate<U32>(Round()(a)); });
    add(opcode + ".s64" + from, [](F a) { return saturate<S64>(Round()(a)); });
    add(opcode + ".u64" + from, [](F a) { return saturate<U64>(Round()(a)); });
  }

  void add_predicates() {
    operations_["mov.pred"] = {&on_predicates<decltype([](Mask a, Mask) { return a; })>, 1};
    operations_["not.pred"] = {&on_predicates<decltype([](Mask a, Mask) { return ~a; })>, 1};
    operations_["and.pred"] = {&on_predicates<std::bit_and<>>, 2};
    operations_["or.pred"] = {&on_predicates<std::bit_or<>>, 2};
    operations_["xor.pred"] = {&on_predicates<std::bit_xor<>>, 2};
  }

  void add_addresses() {
    for (const char* opcode : {"cvta.global.u64", "cvta.to.global.u64", "cvta.const.u64"}) alias(opcode, "mov.u64");
    add("cvta.shared.u64", [](U64 a) { return a + kSharedWindow; });
    add("cvta.to.shared.u64", [](U64 a) { return a - kSharedWindow; });
    add("cvta.local.u64", [](U64 a) { return a + kLocalWindow; });
    add("cvta.to.local.u64", [](U64 a) { return a - kLocalWindow; });
    add("cvta.param.u64", [](U64 a) { return a + kParameterWindow; });
    add("isspacep.global", [](U64 a) { return a < kSharedWindow; });
    add("isspacep.shared", [](U64 a) { return a >> 32 == kSharedWindow >> 32; });
    add("isspacep.local", [](U64 a) { return a >> 32 == kLocalWindow >> 32; });
  }

  std::unordered_map<std::string, Operation> operations_;
};

}  // namespace

const Operation* find_arithmetic(const std::string& opcode) {
  // The table is never destroyed, since a program may launch kernels while it exits.
  static const auto* const table = new ArithmeticTable();
  return table->find(opcode);
}

}  // namespace pixeltrack::ptx
