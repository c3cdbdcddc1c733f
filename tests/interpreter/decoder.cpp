#include "tests/interpreter/decoder.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>
#include <span>
#include <sstream>
#include <utility>

#include "tests/interpreter/control_flow.h"
#include "tests/interpreter/fault.h"
#include "tests/interpreter/lanes.h"
#include "tests/interpreter/model.h"
#include "tests/interpreter/opcodes.h"

namespace pixeltrack::ptx {
namespace {

/// `Fit<3>` for the mangled form of `void a::kernel<b::Fit<3>>(b::Launch)`.
std::string short_name(const std::string& mangled) {
  const std::unique_ptr<char, void (*)(void*)> full(abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  std::string name = full ? full.get() : mangled;
  if (const std::size_t open = name.find('<'); open != std::string::npos) {
    name = name.substr(open + 1, name.rfind(">(") - open - 1);
  }
  std::erase(name, ' ');
  for (std::size_t colons = 0; (colons = name.find("::")) != std::string::npos;) {
    const std::size_t start = name.find_last_of("<,(", colons) + 1;
    name.erase(start, colons + 2 - start);
  }
  // A value of an enumeration is written as a cast.
  for (std::size_t cast = 0; (cast = name.find('(')) != std::string::npos;) {
    name.erase(cast, name.find(')', cast) + 1 - cast);
  }
  return name;
}

/// The parts of an opcode between its dots. The decoder takes the parts that it knows, and refuses the opcode if any
/// are left.
class Modifiers {
 public:
  explicit Modifiers(const std::string& opcode) {
    std::istringstream parts(opcode);
    for (std::string part; std::getline(parts, part, '.');) parts_.push_back(part);
  }

  /// Returns the first of the choices that is there, or an empty string.
  std::string take(std::initializer_list<const char*> choices) {
    for (const char* choice : choices) {
      if (std::erase(parts_, choice) > 0) return choice;
    }
    return "";
  }

  /// The only part that is left, or else an empty string.
  std::string last() const { return parts_.size() == 1 ? parts_[0] : ""; }

 private:
  std::vector<std::string> parts_;
};

void do_nothing(const Instruction& /*instruction*/, Row* /*rows*/, Mask /*lanes*/) {}

void give_active_lanes(const Instruction& instruction, Row* rows, Mask lanes) {
  write_lanes(rows + instruction.out[0], lanes, [&](int) { return lanes; });
}

class Decoder {
 public:
  Decoder(const Module& module, const std::string& name, DeviceMemory& memory)
      : module_(module), entry_(module.entries.at(name)), memory_(memory) {
    program_.name = short_name(name);
    program_.module = &module;
    program_.max_threads = entry_.max_threads;
    program_.constants.push_back({kZeroSlot, 0});
    for (const std::string& parameter : entry_.parameters) {
      program_.parameters.push_back({address_of(parameter) - kFirstOffset, entry_.variables.at(parameter).bytes});
    }
  }

  Program decode() && {
    std::vector<Instruction> code;
    code.reserve(entry_.statements.size() + 1);
    for (const Statement& statement : entry_.statements) {
      try {
        code.push_back(decode(statement));
      } catch (const Fault& fault) {
        throw Fault(fault.what() + describe_place(program_, statement.frame));
      }
    }
    code.emplace_back().kind = Kind::kExit;
    program_.code = order_for_reconvergence(code);
    return std::move(program_);
  }

 private:
  using Operands = std::span<const Operand>;

  [[noreturn]] static void refuse(const Statement& statement) {
    throw Fault("the interpreter lacks the opcode `" + statement.opcode + "`");
  }

  static void require_form(const Statement& statement, bool is_known) {
    if (!is_known) throw Fault("the interpreter lacks this form of the opcode `" + statement.opcode + "`");
  }

  Instruction decode(const Statement& statement) {
    Instruction instruction;
    instruction.frame = statement.frame;
    instruction.cost = cost_of(statement.opcode);
    if (statement.guard) {
      instruction.guard = slot_of(*statement.guard);
      instruction.guard_flip = statement.guard->negated ? kAllLanes : 0;
    }
    const std::string& opcode = statement.opcode;
    const std::string family = opcode.substr(0, opcode.find('.'));
    if (family == "ld" || family == "st" || family == "atom" || family == "red") {
      decode_access(statement, instruction);
    } else if (opcode == "bra" || opcode == "bra.uni") {
      require_form(statement, statement.operands.size() == 1 && entry_.labels.contains(statement.operands[0].name));
      instruction.kind = Kind::kBranch;
      instruction.target = entry_.labels.at(statement.operands[0].name);
    } else if (opcode == "ret" || opcode == "exit" || opcode == "trap") {
      instruction.kind = opcode == "trap" ? Kind::kTrap : Kind::kExit;
    } else if (opcode == "bar.warp.sync") {
      require_form(statement, statement.operands.size() == 1);
      instruction.kind = Kind::kWarpBarrier;
      instruction.compute = &do_nothing;
      instruction.in[Instruction::kMembers] = slot_of(statement.operands[0]);
    } else if (family == "bar" || family == "barrier") {
      decode_barrier(statement, instruction);
    } else if (family == "membar" || family == "fence" || family == "nanosleep") {
      // Every store is seen by all threads at once, and a sleep may take no time.
      instruction.compute = &do_nothing;
    } else if (opcode == "activemask.b32") {
      bind({&give_active_lanes, 0}, statement, statement.operands, instruction);
    } else if (const Operation* const collective = find_collective(opcode)) {
      require_form(statement, !statement.operands.empty());
      instruction.kind = Kind::kCollective;
      instruction.in[Instruction::kMembers] = slot_of(statement.operands.back());
      bind(*collective, statement, Operands(statement.operands).first(statement.operands.size() - 1), instruction);
    } else {
      decode_arithmetic(statement, instruction);
    }
    return instruction;
  }

  void decode_arithmetic(const Statement& statement, Instruction& instruction) {
    std::string opcode = statement.opcode;
    std::vector<Operand> operands = statement.operands;
    if (opcode.starts_with("mov.") && operands.size() > 2)
      opcode.replace(0, 3, operands[0].in_vector ? "split" : "join");
    const Operation* const operation = find_arithmetic(opcode);
    if (operation == nullptr) refuse(statement);
    for (Operand& operand : operands) {
      require_form(statement, !operand.negated && !operand.after_bar);
      // A predicate is a mask, so a constant one is true in all lanes or in none.
      const bool is_predicate =
          opcode.ends_with(".pred") || (opcode.starts_with("selp") && &operand == &operands.back());
      if (is_predicate && operand.name.empty() && operand.value != 0) operand.value = kAllLanes;
    }
    bind(*operation, statement, operands, instruction);
  }

  /// The results come first, and there are two if they are a vector or are separated by a bar.
  void bind(const Operation& operation, const Statement& statement, Operands operands, Instruction& instruction) {
    const int results = operands.size() > 1 && (operands[0].in_vector || operands[1].after_bar) ? 2 : 1;
    require_form(statement, std::ssize(operands) == results + operation.inputs);
    instruction.compute = operation.compute;
    for (int i = 0; i < results; ++i) instruction.out[i] = result_slot_of(operands[i]);
    for (int i = 0; i < operation.inputs; ++i) instruction.in[i] = slot_of(operands[results + i]);
    if (operation.inputs > 0) instruction.input_flip = flip_of(operands[results]);
  }

  /// The mask to XOR a predicate with when it is read for all lanes at once. A constant predicate has the right bit
  /// only in lane 0, so its mask also corrects the other lanes.
  static Mask flip_of(const Operand& predicate) {
    if (predicate.name.empty()) return predicate.value == 0 ? 0 : ~static_cast<Mask>(predicate.value);
    return predicate.negated ? kAllLanes : 0;
  }

  /// Only barriers for the whole block are known, so their numbers do not matter.
  void decode_barrier(const Statement& statement, Instruction& instruction) {
    Modifiers modifiers(statement.opcode);
    for (const char* neutral : {"bar", "barrier", "cta", "aligned", "u32", "pred"}) modifiers.take({neutral});
    const std::string reduction = modifiers.take({"popc", "and", "or"});
    if (modifiers.last() != (reduction.empty() ? "sync" : "red")) refuse(statement);
    require_form(statement, statement.operands.size() == (reduction.empty() ? 1 : 3));
    instruction.kind = Kind::kBarrier;
    if (reduction.empty()) return;
    instruction.reduction = reduction == "popc"  ? Reduction::kCount
                            : reduction == "and" ? Reduction::kAll
                                                 : Reduction::kAny;
    instruction.out[0] = result_slot_of(statement.operands[0]);
    instruction.in[0] = slot_of(statement.operands[2]);
    instruction.input_flip = flip_of(statement.operands[2]);
  }

  void decode_access(const Statement& statement, Instruction& instruction) {
    Modifiers modifiers(statement.opcode);
    const std::string family = modifiers.take({"ld", "st", "atom", "red"});
    const std::string space = modifiers.take({"global", "const", "shared", "shared::cta", "local", "param"});
    const std::string order = modifiers.take({"volatile", "relaxed", "acquire", "release", "acq_rel"});
    const std::string vector = modifiers.take({"v2", "v4"});
    // Neither the scope nor a hint to the caches changes a result here.
    modifiers.take({"cta", "gpu", "sys"});
    for (const char* hint : {"nc", "weak", "ca", "cg", "cs", "lu", "wb", "wt"}) modifiers.take({hint});
    instruction.kind = family == "ld" ? Kind::kLoad : family == "st" ? Kind::kStore : Kind::kAtomic;
    const std::string operation =
        instruction.kind == Kind::kAtomic
            ? modifiers.take({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"})
            : "";
    const std::string type = modifiers.last();
    instruction.transfer = family == "ld"   ? find_load(type)
                           : family == "st" ? find_store(type)
                                            : find_atomic(operation, type);
    if (instruction.transfer == nullptr || (space == "param" && family != "ld")) refuse(statement);

    instruction.space = space.empty()                 ? Space::kGeneric
                        : space.starts_with("shared") ? Space::kShared
                        : space == "local"            ? Space::kLocal
                        : space == "param"            ? Space::kParameter
                                                      : Space::kGlobal;
    instruction.is_coherent = instruction.kind == Kind::kAtomic || !order.empty();
    instruction.elements = vector.empty() ? 1 : vector[1] - '0';
    instruction.bytes = instruction.elements * std::stoi(type.substr(1)) / 8;

    const int results = family == "ld" ? instruction.elements : family == "atom" ? 1 : 0;
    const int values = family == "ld" ? 0 : operation == "cas" ? 2 : instruction.elements;
    const std::vector<Operand>& operands = statement.operands;
    require_form(statement, std::ssize(operands) == results + 1 + values);
    for (int i = 0; i < results; ++i) {
      instruction.out[i] = result_slot_of(operands[i]);
      instruction.has_wide_result |= operands[i].register_bits == 64;
    }
    const Operand& address = operands[results];
    instruction.in[0] = slot_of(address);
    instruction.has_wide_address = address.register_bits != 32;
    if (address.register_bits != 0) instruction.offset = address.value;
    for (int i = 1; i <= values; ++i) instruction.in[i] = slot_of(operands[results + i]);
  }

  Slot result_slot_of(const Operand& operand) {
    if (operand.name == "_") return kDiscardSlot;
    if (operand.register_bits == 0) throw Fault("the result `" + operand.name + "` is no register");
    return slot_of(operand);
  }

  /// Returns the slot of a register, a constant or a variable's address, and gives it a slot when it is first used.
  Slot slot_of(const Operand& operand) {
    if (operand.register_bits == 0 && !operand.name.starts_with('%')) {
      const std::uint64_t value = operand.value + (operand.name.empty() ? 0 : address_of(operand.name));
      const auto [place, is_new] = slot_of_constant_.emplace(value, program_.slots);
      if (is_new) program_.constants.push_back({std::exchange(program_.slots, program_.slots + 2), value});
      return place->second;
    }
    const auto [place, is_new] = slot_of_register_.emplace(operand.name, program_.slots);
    if (is_new) program_.slots += operand.register_bits == 64 ? 2 : 1;
    if (is_new && operand.register_bits == 0) add_special(operand.name, place->second);
    return place->second;
  }

  void add_special(const std::string& name, Slot slot) {
    // In the order of `Special`.
    constexpr std::array kNames = {"%tid",         "%ntid",        "%ctaid",       "%nctaid",      "%laneid",
                                   "%lanemask_eq", "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge"};
    const std::size_t dot = name.find('.');
    const auto* const found = std::find(kNames.begin(), kNames.end(), name.substr(0, dot));
    const int axis = dot == std::string::npos ? 0 : name.back() - 'x';
    if (found == kNames.end() || axis < 0 || axis > 2) throw Fault("the interpreter lacks the register `" + name + "`");
    program_.specials.push_back({slot, static_cast<Special>(found - kNames.begin()), axis});
  }

  /// Returns a variable's address within its own space. A variable gets its place when it is first used.
  std::uint64_t address_of(const std::string& name) {
    if (name == "WARP_SZ") return kLanes;
    if (const auto known = address_of_variable_.find(name); known != address_of_variable_.end()) return known->second;
    const auto& variables = entry_.variables.contains(name) ? entry_.variables : module_.variables;
    if (!variables.contains(name)) throw Fault("`" + name + "` is not declared");
    const Variable& variable = variables.at(name);
    if (variable.space == Space::kGlobal) {
      std::byte* const table = memory_.allocate(variable.bytes);
      std::memset(table, 0, variable.bytes);
      std::memcpy(table, variable.initial.data(), std::min(variable.bytes, variable.initial.size()));
      return address_of_variable_[name] = reinterpret_cast<std::uint64_t>(table);
    }
    std::size_t& used = variable.space == Space::kShared  ? program_.shared_bytes
                        : variable.space == Space::kLocal ? program_.local_bytes
                                                          : program_.parameter_bytes;
    const std::size_t offset = (used + variable.alignment - 1) / variable.alignment * variable.alignment;
    used = offset + variable.bytes;
    return address_of_variable_[name] = kFirstOffset + offset;
  }

  const Module& module_;
  const Entry& entry_;
  DeviceMemory& memory_;
  Program program_;
  std::map<std::string, Slot> slot_of_register_;
  std::map<std::uint64_t, Slot> slot_of_constant_;
  std::map<std::string, std::uint64_t> address_of_variable_;
};

}  // namespace

Program decode(const Module& module, const std::string& entry, DeviceMemory& memory) {
  if (!module.entries.contains(entry)) throw Fault("the PTX has no kernel `" + entry + "`");
  return Decoder(module, entry, memory).decode();
}

std::string describe_place(const Program& program, int frame) {
  std::string place = " in " + program.name;
  const char* joint = ", at ";
  for (const std::string& line : source_lines(*program.module, frame)) {
    place += std::exchange(joint, ", from ") + line.substr(line.rfind('/') + 1);
  }
  return place;
}

}  // namespace pixeltrack::ptx
