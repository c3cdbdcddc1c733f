// The executor always runs the lanes that are furthest behind. For those to catch up with the others, every edge of the
// control-flow graph must lead forward, but for one edge at the very end of each loop. So the basic blocks are sorted
// topologically, with each loop kept together and sorted likewise within, and all of a loop's back edges are led
// through one new block at its end. The loops are the strongly connected components (Tarjan, 1972).
#include "tests/interpreter/control_flow.h"

#include <algorithm>
#include <map>
#include <set>

namespace pixeltrack::ptx {
namespace {

struct BasicBlock {
  std::vector<Instruction> code;  ///< the `target` and `next` of the last instruction are indices of blocks
  std::array<int*, 2> successors() { return {&code.back().target, &code.back().next}; }
};

/// The successor that an instruction does not have.
constexpr int kNowhere = -1;

Instruction fall_through_to(int block) {
  Instruction jump;
  jump.kind = Kind::kFallThrough;
  jump.cost = {.instructions = 0, .cycles = 0};
  jump.target = block;
  jump.next = kNowhere;
  return jump;
}

bool is_control(const Instruction& instruction) {
  return instruction.kind == Kind::kBranch || instruction.kind == Kind::kBarrier || instruction.kind == Kind::kExit;
}

std::vector<BasicBlock> cut_into_blocks(const std::vector<Instruction>& code) {
  const auto size = static_cast<int>(code.size());
  std::map<int, int> block_at = {{0, 0}};
  for (int i = 0; i < size; ++i) {
    if (code[i].kind == Kind::kBranch) block_at[code[i].target];
    if (is_control(code[i])) block_at[i + 1];
  }
  int count = 0;
  for (auto& [start, block] : block_at) block = count++;

  std::vector<BasicBlock> blocks;
  for (int i = 0; i < size; ++i) {
    if (block_at.contains(i)) blocks.emplace_back();
    Instruction& instruction = blocks.back().code.emplace_back(code[i]);
    if (is_control(instruction)) {
      const bool goes_on = instruction.guard != kZeroSlot || instruction.kind == Kind::kBarrier;
      instruction.target = instruction.kind == Kind::kBranch ? block_at.at(instruction.target) : kNowhere;
      instruction.next = goes_on ? block_at.at(i + 1) : kNowhere;
    } else if (block_at.contains(i + 1)) {
      blocks.back().code.push_back(fall_through_to(block_at.at(i + 1)));
    }
  }
  return blocks;
}

/// Tarjan's search for the strongly connected components that can be reached from a root, within a given set of blocks.
/// Each component is listed after all the components that it leads to, and its last block is the block through which it
/// was entered.
class ComponentSearch {
 public:
  ComponentSearch(std::vector<BasicBlock>& blocks, const std::set<int>& within) : blocks_(blocks), within_(within) {}

  std::vector<std::vector<int>> from(int root) && {
    visit(root);
    return std::move(components_);
  }

 private:
  /// Returns the lowest place on the stack that the block leads to.
  std::size_t visit(int block) {
    const std::size_t place = place_on_stack_[block] = stack_.size();
    stack_.push_back(block);
    std::size_t lowest = place;
    for (const int* successor : blocks_[block].successors()) {
      if (!within_.contains(*successor)) continue;
      const auto seen = place_on_stack_.find(*successor);
      lowest = std::min(lowest, seen == place_on_stack_.end() ? visit(*successor) : seen->second);
    }
    if (lowest < place) return lowest;
    for (components_.emplace_back(); stack_.size() > place; stack_.pop_back()) {
      components_.back().push_back(stack_.back());
      place_on_stack_[stack_.back()] = SIZE_MAX;
    }
    return SIZE_MAX;
  }

  std::vector<BasicBlock>& blocks_;
  const std::set<int>& within_;
  std::map<int, std::size_t> place_on_stack_;
  std::vector<int> stack_;
  std::vector<std::vector<int>> components_;
};

/// Appends the blocks that `root` leads to, among those `within`, to `order`. A loop's edges back to its head are led
/// to a new block, the latch, which comes last. Without those edges the loop's body can be sorted in the same way.
void append_in_order(std::vector<BasicBlock>& blocks, const std::set<int>& within, int root, std::vector<int>& order) {
  std::vector<std::vector<int>> components = ComponentSearch(blocks, within).from(root);
  std::ranges::reverse(components);
  for (const std::vector<int>& component : components) {
    const int head = component.back();
    const auto latch = static_cast<int>(blocks.size());
    bool is_loop = false;
    for (const int block : component) {
      for (int* successor : blocks[block].successors()) {
        if (*successor != head) continue;
        *successor = latch;
        is_loop = true;
      }
    }
    if (is_loop) {
      blocks.push_back({{fall_through_to(head)}});
      append_in_order(blocks, {component.begin(), component.end()}, head, order);
    }
    order.push_back(is_loop ? latch : head);
  }
}

}  // namespace

std::vector<Instruction> order_for_reconvergence(const std::vector<Instruction>& code) {
  std::vector<BasicBlock> blocks = cut_into_blocks(code);
  std::set<int> all;
  for (int block = 0; block < std::ssize(blocks); ++block) all.insert(block);
  std::vector<int> order;
  append_in_order(blocks, all, 0, order);

  std::vector<int> start(blocks.size());
  int size = 0;
  for (const int block : order) {
    start[block] = size;
    size += static_cast<int>(blocks[block].code.size());
  }
  std::vector<Instruction> ordered;
  for (const int block : order) {
    for (int* successor : blocks[block].successors()) *successor = *successor == kNowhere ? 0 : start[*successor];
    ordered.insert(ordered.end(), blocks[block].code.begin(), blocks[block].code.end());
  }
  return ordered;
}

}  // namespace pixeltrack::ptx
