#include "tests/interpreter/parser.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "tests/interpreter/fault.h"

namespace pixeltrack::ptx {
namespace {

/// Cuts text into words, quoted strings and single marks, and drops comments.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { advance(); }

  /// Empty at the end.
  std::string_view peek() const { return next_; }

  std::string_view take() {
    if (next_.empty()) throw Fault("the PTX ends too early");
    const std::string_view token = next_;
    advance();
    return token;
  }

  bool accept(std::string_view token) {
    if (next_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse();
  }

  void skip_past(std::string_view token) {
    while (take() != token) continue;
  }

  bool at_number() const { return next_ == "-" || (!next_.empty() && std::isdigit(next_[0]) != 0); }

  /// A float is written as its bits, after `0f` or `0d`.
  std::uint64_t number() {
    const bool negative = accept("-");
    std::string_view digits = next_;
    const bool hexadecimal = digits.size() > 2 && digits[0] == '0' && std::isalpha(digits[1]) != 0;
    if (hexadecimal) digits.remove_prefix(2);
    if (digits.ends_with('U')) digits.remove_suffix(1);
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, hexadecimal ? 16 : 10);
    if (error != std::errc() || end != digits.end()) refuse();
    advance();
    return negative ? -value : value;
  }

  [[noreturn]] void refuse() const {
    throw Fault("cannot read the PTX at `" + std::string(next_) + std::string(rest_.substr(0, rest_.find('\n'))) + "`");
  }

 private:
  static bool is_in_word(char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '%' || c == '$'; }

  void advance() {
    while (!rest_.empty() && (std::isspace(rest_[0]) != 0 || rest_.starts_with("//"))) {
      rest_.remove_prefix(rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    }
    std::size_t length = 0;
    if (rest_.starts_with('"')) length = rest_.find('"', 1) + 1;
    while (length < rest_.size() && is_in_word(rest_[length])) {
      length += rest_.substr(length + 1).starts_with("::") ? 3 : 1;
    }
    next_ = rest_.substr(0, std::max<std::size_t>(length, 1));
    rest_.remove_prefix(next_.size());
  }

  std::string_view rest_;
  std::string_view next_;
};

std::optional<Space> space_of_directive(std::string_view directive) {
  if (directive == ".global" || directive == ".const") return Space::kGlobal;
  if (directive == ".shared") return Space::kShared;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".param") return Space::kParameter;
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text) {}

  Module read_module() && {
    while (!tokens_.peek().empty()) {
      if (tokens_.accept(".version") || tokens_.accept(".target") || tokens_.accept(".address_size")) {
        tokens_.take();
      } else if (tokens_.accept(".file")) {
        const auto file = static_cast<int>(tokens_.number());
        const std::string_view quoted = tokens_.take();
        module_.files[file] = quoted.substr(1, quoted.size() - 2);
      } else if (tokens_.accept(".section")) {
        tokens_.skip_past("}");
      } else if (tokens_.accept(".entry")) {
        read_entry();
      } else if (tokens_.accept(".func")) {
        skip_function();
      } else if (space_of_directive(tokens_.peek())) {
        read_variable(module_.variables);
        tokens_.expect(";");
      } else if (!tokens_.accept(".visible") && !tokens_.accept(".weak") && !tokens_.accept(".extern")) {
        tokens_.refuse();
      }
    }
    return std::move(module_);
  }

 private:
  /// The registers that one pair of braces declares, with their bits. `%r<9>` is listed as `%r<`.
  using Scope = std::map<std::string, int>;

  /// A kernel that calls a function is refused later, for its `call`.
  void skip_function() {
    for (int depth = 0;;) {
      const std::string_view token = tokens_.take();
      depth += static_cast<int>(token == "{") - static_cast<int>(token == "}");
      if (depth == 0 && (token == "}" || token == ";")) return;
    }
  }

  int read_type_bits() {
    if (tokens_.accept(".pred")) return 1;
    for (const int bits : {8, 16, 32, 64}) {
      if (tokens_.peek().size() > 2 && tokens_.peek().substr(2) == std::to_string(bits)) {
        tokens_.take();
        return bits;
      }
    }
    tokens_.refuse();
  }

  /// Returns its name.
  std::string read_variable(std::map<std::string, Variable>& variables) {
    Variable variable;
    variable.space = *space_of_directive(tokens_.take());
    if (tokens_.accept(".align")) variable.alignment = tokens_.number();
    const std::size_t element_bytes = read_type_bits() / 8;
    variable.alignment = std::max(variable.alignment, element_bytes);
    // These describe what a parameter points to.
    if (tokens_.accept(".ptr")) tokens_.accept(".global");
    if (tokens_.accept(".align")) tokens_.number();
    std::string name(tokens_.take());
    variable.bytes = element_bytes;
    if (tokens_.accept("[")) {
      variable.bytes *= tokens_.number();
      tokens_.expect("]");
    }
    if (tokens_.accept("=")) {
      const bool is_list = tokens_.accept("{");
      do {
        const std::uint64_t value = tokens_.number();
        for (std::size_t i = 0; i < element_bytes; ++i) variable.initial.push_back(value >> 8 * i & 0xFF);
      } while (tokens_.accept(","));
      if (is_list) tokens_.expect("}");
    }
    variables[name] = std::move(variable);
    return name;
  }

  void read_entry() {
    Entry& entry = module_.entries[std::string(tokens_.take())];
    tokens_.expect("(");
    while (tokens_.peek() == ".param") {
      entry.parameters.push_back(read_variable(entry.variables));
      tokens_.accept(",");
    }
    tokens_.expect(")");
    while (!tokens_.accept("{")) {
      const bool limits_threads = tokens_.take() == ".maxntid";
      std::uint64_t product = tokens_.number();
      while (tokens_.accept(",")) product *= tokens_.number();
      if (limits_threads) entry.max_threads = static_cast<int>(product);
    }
    frame_ = -1;
    for (scopes_.emplace_back(); !scopes_.empty();) read_line_of(entry);
  }

  void read_line_of(Entry& entry) {
    if (tokens_.accept("{")) {
      scopes_.emplace_back();
    } else if (tokens_.accept("}")) {
      scopes_.pop_back();
    } else if (tokens_.accept(".loc")) {
      read_location();
    } else if (tokens_.accept(".reg")) {
      read_registers();
    } else if (tokens_.accept(".pragma")) {
      tokens_.skip_past(";");
    } else if (space_of_directive(tokens_.peek())) {
      read_variable(entry.variables);
      tokens_.expect(";");
    } else {
      read_statement(entry);
    }
  }

  void read_registers() {
    const int bits = read_type_bits();
    do {
      std::string name(tokens_.take());
      if (tokens_.accept("<")) {
        name += '<';
        tokens_.skip_past(">");
      }
      scopes_.back()[name] = bits;
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  /// The file, line and column.
  using Position = std::array<int, 3>;

  Position read_position() {
    Position position = {};
    for (int& part : position) part = static_cast<int>(tokens_.number());
    return position;
  }

  /// An inlined line names the position of its call, which an earlier `.loc` has described.
  void read_location() {
    const Position position = read_position();
    int caller = -1;
    if (tokens_.accept(",")) {
      tokens_.skip_past("inlined_at");
      const auto call = frame_at_.find(read_position());
      if (call != frame_at_.end()) caller = call->second;
    }
    // Line 0 marks code that the compiler has moved. It is counted with the line before it.
    if (position[1] == 0) return;
    frame_ = frame_at_[position] = static_cast<int>(module_.frames.size());
    module_.frames.push_back({position[0], position[1], caller});
  }

  void read_statement(Entry& entry) {
    Statement statement;
    if (tokens_.accept("@")) statement.guard = read_operand();
    statement.opcode = tokens_.take();
    statement.frame = frame_;
    if (tokens_.accept(":")) {
      if (!entry.labels.emplace(statement.opcode, entry.statements.size()).second) tokens_.refuse();
      return;
    }
    bool in_vector = false;
    while (!tokens_.accept(";")) {
      if (tokens_.peek() == "{" || tokens_.peek() == "}") {
        in_vector = tokens_.take() == "{";
      } else if (std::string_view(",[]()").find(tokens_.peek()) != std::string_view::npos) {
        tokens_.take();
      } else {
        statement.operands.push_back(read_operand());
        statement.operands.back().in_vector = in_vector;
      }
    }
    entry.statements.push_back(std::move(statement));
  }

  Operand read_operand() {
    Operand operand;
    operand.after_bar = tokens_.accept("|");
    operand.negated = tokens_.accept("!");
    if (!tokens_.at_number()) {
      operand.name = tokens_.take();
      find_register(operand);
    }
    if (operand.name.empty() || tokens_.accept("+")) operand.value = tokens_.number();
    return operand;
  }

  /// Inline assembly may declare a name again, so the registers of inner scopes get a suffix.
  void find_register(Operand& operand) const {
    const std::string family = operand.name.substr(0, operand.name.find_last_not_of("0123456789") + 1) + '<';
    for (std::size_t depth = scopes_.size(); depth-- > 0;) {
      auto found = scopes_[depth].find(operand.name);
      if (found == scopes_[depth].end()) found = scopes_[depth].find(family);
      if (found == scopes_[depth].end()) continue;
      operand.register_bits = found->second;
      if (depth > 0) operand.name += '/' + std::to_string(depth) + '/' + std::to_string(found->second);
      return;
    }
  }

  Tokens tokens_;
  Module module_;
  std::vector<Scope> scopes_;
  std::map<Position, int> frame_at_;
  int frame_ = -1;
};

}  // namespace

Module parse(std::string_view text) {
  return Parser(text).read_module();
}

std::vector<std::string> source_lines(const Module& module, int frame) {
  std::vector<std::string> lines;
  for (; frame >= 0; frame = module.frames[frame].caller) {
    lines.push_back(module.files.at(module.frames[frame].file) + ':' + std::to_string(module.frames[frame].line));
  }
  return lines;
}

}  // namespace pixeltrack::ptx
