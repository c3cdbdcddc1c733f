// From the graph to n-tuplets of up to five hits. Most are triplets, which are single links, and those are sorted out
// without a branch.
#include <algorithm>
#include <array>

#include "backends/cpu/tracking/walk.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

/// Writes n-tuplets into the pool, one after another.
class Pool {
 public:
  Pool(Arena& arena, int ntuplets, int steps)
      : ranges_(arena.array<Ntuplet>(ntuplets).data), steps_(arena.array<Step>(steps).data) {}

  /// It writes the n-tuplet in any case and only then decides to keep it, so that it needs no branch.
  template <std::size_t Hits>
  void add_if(bool condition, const std::array<Step, Hits>& steps) {
    ranges_[count_] = {used_, Hits};
    PIXELTRACK_UNROLL
    for (std::size_t i = 0; i < Hits; ++i) steps_[used_ + i] = steps[i];
    count_ += static_cast<int>(condition);
    used_ += static_cast<int>(condition) * static_cast<int>(Hits);
  }

  /// Adds a triplet for each of the `links` that `keeps` accepts, with fewer instructions than `add_if` would take. The
  /// pool must be empty.
  template <class Keeps>
  void add_first_triplets(const Graph graph, const Array<int> links, Keeps keeps) {
    using Four = std::int32_t __attribute__((vector_size(16)));
    Step* next = steps_;
#pragma GCC unroll 2
    for (const std::ptrdiff_t link : links) {
      // Both loads reach into the spare elements of their arrays.
      Four hits;
      Four doublets;
      std::memcpy(&hits, &graph.links[link], sizeof(hits));
      std::memcpy(&doublets, &graph.linked[2 * link], sizeof(doublets));
      const Four later = __builtin_shufflevector(hits, doublets, 1, 4, 2, 5);
      next[0] = {hits[0], Step::kNoDoublet};
      std::memcpy(next + 1, &later, sizeof(later));
      next += 3 * static_cast<int>(keeps(steps_of_link(graph, static_cast<int>(link))));
    }
    used_ = static_cast<int>(next - steps_);
    for (count_ = 0; 3 * count_ < used_; ++count_) ranges_[count_] = {3 * count_, 3};
  }

  int count() const {
    return count_;
  }
  Ntuplet* ranges() const {
    return ranges_;
  }
  Step* steps() const {
    return steps_;
  }

 private:
  Ntuplet* ranges_;
  Step* steps_;
  int count_ = 0;
  int used_ = 0;
};

/// Follows living links outward, as far as they go.
class PathFinder {
 public:
  PathFinder(const Context& context, const Graph& graph, const LinkChains& chains)
      : graph_(graph),
        limits_(context.tables.limits),
        chains_(chains),
        of_four_(context.scratch, graph.links.size),
        of_five_(context.scratch, graph.links.size / 8) {}

  /// Adds all paths that begin with a link that goes on. `others` is the count of n-tuplets besides those.
  void extend(int link, int others) {
    const auto [first, second, third] = steps_of_link(graph_, link);
    for (int to_fourth = chains_.first[third.doublet]; to_fourth >= 0; to_fourth = chains_.next[to_fourth]) {
      const Step fourth = steps_of_link(graph_, to_fourth).back();
      if (!chains_.goes_on(fourth.doublet)) of_four_.push_back({first, second, third, fourth});
      for (int to_fifth = chains_.first[fourth.doublet]; to_fifth >= 0; to_fifth = chains_.next[to_fifth])
        of_five_.push_back({first, second, third, fourth, steps_of_link(graph_, to_fifth).back()});
      const int count = others + of_four_.size() + of_five_.size();
      if (count > limits_.ntuplets) check_limit(Limit::kNtuplets, count, limits_);
    }
  }

  Array<Steps<4>> of_four() const { return of_four_.array(); }
  Array<Steps<5>> of_five() const { return of_five_.array(); }

 private:
  const Graph& graph_;
  const Limits& limits_;
  const LinkChains chains_;
  List<Steps<4>> of_four_;
  List<Steps<5>> of_five_;
};

}  // namespace

Ntuplets find_ntuplets(const Context& context, const Hits& hits, const Graph& graph, bool list_contained) {
  if (!context.tables.settings.walks_to_five_hits()) return find_long_ntuplets(context, hits, graph);
  const Arena::Scope scope(context.scratch);
  const LinkChains chains(context.scratch, graph);
  PathFinder finder(context, graph, chains);
  const Starts starts = find_starts(context, hits, graph, chains);
  check_limit(Limit::kNtuplets, starts.triplets.size, context.tables.limits);
  for (const int link : starts.longer) {
    const int paths = finder.of_four().size + finder.of_five().size;
    finder.extend(link, starts.triplets.size);
    context.checkpoints.pass(finder.of_four().size + finder.of_five().size - paths);
  }

  const Array<std::uint8_t> most_hits = context.scratch.zeros<std::uint8_t>(graph.dead.size);
  const auto mark_doublets = [&](const auto& steps) PIXELTRACK_LAMBDA {
    PIXELTRACK_UNROLL
    for (std::size_t i = 1; i < steps.size(); ++i) most_hits[steps[i].doublet] = steps.size();
  };
  for (const Steps<4>& steps : finder.of_four()) mark_doublets(steps);
  for (const Steps<5>& steps : finder.of_five()) mark_doublets(steps);

  const int count = starts.triplets.size + finder.of_four().size + finder.of_five().size;
  Pool pool(context.arena, count, 3 * starts.triplets.size + 4 * finder.of_four().size + 5 * finder.of_five().size);
  const auto add = [&](const auto& steps, bool contained) PIXELTRACK_LAMBDA {
    pool.add_if(is_contained({steps.data(), static_cast<int>(steps.size())}, most_hits) == contained, steps);
  };
  pool.add_first_triplets(graph, starts.triplets, [most_hits](const Steps<3>& steps) PIXELTRACK_LAMBDA {
    return !is_contained({steps.data(), 3}, most_hits);
  });
  const int triplets = pool.count();
  for (const Steps<4>& steps : finder.of_four()) add(steps, false);
  const int up_to_four_hits = pool.count();
  for (const Steps<5>& steps : finder.of_five()) pool.add_if(true, steps);
  const int to_fit = pool.count();
  if (list_contained) {
    for (const int link : starts.triplets) add(steps_of_link(graph, link), true);
    for (const Steps<4>& steps : finder.of_four()) add(steps, true);
  }
  return {pool.ranges(), pool.steps(), triplets, up_to_four_hits, to_fit, to_fit, count};
}

}  // namespace pixeltrack::cpu
