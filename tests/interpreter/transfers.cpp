// Loads, stores and atomics, once their addresses have been checked. Only one warp runs at a time, so an atomic is a
// plain load and store.
#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "tests/interpreter/lanes.h"
#include "tests/interpreter/opcodes.h"

namespace pixeltrack::ptx {
namespace {

template <class T>
T value_at(const std::byte* place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

/// A register may be wider than what is loaded into it, and the value is then extended according to its type.
template <class T>
void set_lane(const Instruction& instruction, Row* row, int lane, T value) {
  row[0][lane] = static_cast<std::uint32_t>(value);  // NOLINT(bugprone-signed-char-misuse): PTX extends the sign
  if (instruction.has_wide_result) row[1][lane] = static_cast<std::uint64_t>(value) >> 32;
}

template <class Visit>
void for_each_turn(Mask lanes, const Places& places, Visit visit) {
  for_each_lane(std::rotr(lanes, places.first_lane), [&](int turn) { visit((turn + places.first_lane) % kLanes); });
}

template <class T>
void load_elements(const Instruction& instruction, Row* rows, Mask lanes, const Places& places) {
  for (std::size_t element = 0; element < instruction.elements; ++element) {
    Row* const row = rows + instruction.out[element];
    const auto value_of = [&](int lane) { return value_at<T>(places.of_lane[lane] + element * sizeof(T)); };
    if (places.is_uniform) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): PTX extends the sign
      const auto value = static_cast<std::uint64_t>(value_of(places.first_lane));
      write_lanes(row, lanes, [&](int) { return static_cast<std::uint32_t>(value); });
      if (instruction.has_wide_result) {
        write_lanes(row + 1, lanes, [&](int) { return static_cast<std::uint32_t>(value >> 32); });
      }
    } else {
      for_each_lane(lanes, [&](int lane) { set_lane(instruction, row, lane, value_of(lane)); });
    }
  }
}

template <class T>
void store_elements(const Instruction& instruction, Row* rows, Mask lanes, const Places& places) {
  for_each_turn(lanes, places, [&](int lane) {
    for (std::size_t element = 0; element < instruction.elements; ++element) {
      const T value = read_lane<T>(rows + instruction.in[1 + element], lane);
      std::memcpy(places.of_lane[lane] + element * sizeof(T), &value, sizeof(T));
    }
  });
}

/// `Update` gets the old value and the operands, and gives the new value.
template <class T, class Update>
void update_atomically(const Instruction& instruction, Row* rows, Mask lanes, const Places& places) {
  for_each_turn(lanes, places, [&](int lane) {
    const T old = value_at<T>(places.of_lane[lane]);
    const T updated =
        Update()(old, read_lane<T>(rows + instruction.in[1], lane), read_lane<T>(rows + instruction.in[2], lane));
    std::memcpy(places.of_lane[lane], &updated, sizeof(T));
    set_lane(instruction, rows + instruction.out[0], lane, old);
  });
}

template <class T>
Transfer atomic_on(const std::string& operation) {
  using Bits = std::make_unsigned_t<T>;
  const auto of = []<class Update>(Update) -> Transfer { return &update_atomically<T, Update>; };
  if (operation == "add") return of([](Bits old, Bits a, Bits) { return static_cast<T>(old + a); });
  if (operation == "min") return of([](T old, T a, T) { return std::min(old, a); });
  if (operation == "max") return of([](T old, T a, T) { return std::max(old, a); });
  if constexpr (std::is_unsigned_v<T>) {
    if (operation == "and") return of([](T old, T a, T) { return old & a; });
    if (operation == "or") return of([](T old, T a, T) { return old | a; });
    if (operation == "xor") return of([](T old, T a, T) { return old ^ a; });
    if (operation == "exch") return of([](T, T a, T) { return a; });
    if (operation == "inc") return of([](T old, T most, T) { return old >= most ? 0 : old + 1; });
    if (operation == "dec") return of([](T old, T most, T) { return old == 0 || old > most ? most : old - 1; });
    if (operation == "cas") return of([](T old, T expected, T desired) { return old == expected ? desired : old; });
  }
  return nullptr;
}

/// The width of a type in bits, such as `32` for `f32`.
std::string width_of(const std::string& type) {
  return type.find_first_of("bsuf") == 0 ? type.substr(1) : "";
}

}  // namespace

Transfer find_load(const std::string& type) {
  if (type == "s8") return fastest<&load_elements<std::int8_t>>();
  if (type == "s16") return fastest<&load_elements<std::int16_t>>();
  if (type == "s32") return fastest<&load_elements<std::int32_t>>();
  if (width_of(type) == "8") return fastest<&load_elements<std::uint8_t>>();
  if (width_of(type) == "16") return fastest<&load_elements<std::uint16_t>>();
  if (width_of(type) == "32") return fastest<&load_elements<std::uint32_t>>();
  if (width_of(type) == "64") return fastest<&load_elements<std::uint64_t>>();
  return nullptr;
}

Transfer find_store(const std::string& type) {
  if (width_of(type) == "8") return &store_elements<std::uint8_t>;
  if (width_of(type) == "16") return &store_elements<std::uint16_t>;
  if (width_of(type) == "32") return &store_elements<std::uint32_t>;
  if (width_of(type) == "64") return &store_elements<std::uint64_t>;
  return nullptr;
}

Transfer find_atomic(const std::string& operation, const std::string& type) {
  if (type == "s32") return atomic_on<std::int32_t>(operation);
  if (type == "s64") return atomic_on<std::int64_t>(operation);
  if (type == "u32" || type == "b32") return atomic_on<std::uint32_t>(operation);
  if (type == "u64" || type == "b64") return atomic_on<std::uint64_t>(operation);
  return nullptr;
}

}  // namespace pixeltrack::ptx
