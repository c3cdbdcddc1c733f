// Reads the text of PTX, NVIDIA's virtual instruction set, into statements. It gives no opcode a meaning.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pixeltrack::ptx {

enum class Space : std::uint8_t { kGeneric, kGlobal, kShared, kLocal, kParameter };

struct Operand {
  std::string name = {};    ///< of a register, variable or label; empty for a number
  int register_bits = 0;    ///< 1 for a predicate, and 0 for anything but a declared register
  std::uint64_t value = 0;  ///< the bits of a number, or what is added to a name
  bool negated = false;     ///< as in `!%p1`
  bool in_vector = false;   ///< as in `{%r1, %r2}`
  bool after_bar = false;   ///< the second result in `%r1|%p1`
};

/// A line of C++, and the call through which it was inlined.
struct Frame {
  int file = 0;  ///< a key of `Module::files`
  int line = 0;
  int caller = -1;  ///< an index into `Module::frames`, or -1
};

struct Statement {
  std::string opcode;  ///< with its modifiers, such as `ld.global.u32`
  std::optional<Operand> guard;
  std::vector<Operand> operands;  ///< as written, with the members of a vector one by one
  int frame = -1;                 ///< an index into `Module::frames`, or -1
};

struct Variable {
  Space space = Space::kGlobal;
  std::size_t bytes = 0;
  std::size_t alignment = 1;
  std::vector<std::uint8_t> initial;  ///< its first bytes; the others of a global variable are zero
};

/// A kernel.
struct Entry {
  std::vector<std::string> parameters;
  std::map<std::string, Variable> variables;  ///< with the parameters
  std::map<std::string, int> labels;          ///< the index of the statement that follows each
  std::vector<Statement> statements;
  int max_threads = 1024;  ///< in a block
};

struct Module {
  std::map<std::string, Entry> entries;
  std::map<std::string, Variable> variables;
  std::map<int, std::string> files;
  std::vector<Frame> frames;
};

/// Throws `Fault`.
Module parse(std::string_view text);

/// The frame and its callers, innermost first, each as `path:line`.
std::vector<std::string> source_lines(const Module& module, int frame);

}  // namespace pixeltrack::ptx
