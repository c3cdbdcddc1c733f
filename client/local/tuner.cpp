#include "client/local/tuner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>
#include <set>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr std::array kBatchSizes = {1, 2, 4, 8, 16, 32, 64, 128, 256};
constexpr std::array kStreamCounts = {1, 2, 3, 4, 6, 8, 12, 16};
/// Each is a whole number of a GPU's warps.
constexpr std::array kTeamSizes = {32, 64, 128, kMaxTeamSize};
/// A smaller gain is taken for noise.
constexpr double kLeastGain = 1.02;

std::vector<int> thread_counts(int most) {
  // Half of the threads is one for each core, on a processor with two hardware threads in a core.
  std::set<int> counts = {most, most * 3 / 4, most / 2};
  for (int count = 1; count < most; count *= 2) counts.insert(count);
  counts.erase(0);
  return {counts.begin(), counts.end()};
}

/// A coordinate search: it varies one setting at a time, in rounds, until a round has nothing new to try.
class Search {
 public:
  Search(const Settings& start, const TuningPlan& plan, const RunTrial& run_trial,
         const std::function<void(const std::string&)>& log)
      : plan_(plan), run_trial_(run_trial), log_(log), best_{start, {}, {}} {
    const std::size_t in_a_round = 1 + thread_counts(plan.max_threads).size() +
                                   (plan.batches ? kBatchSizes.size() + kStreamCounts.size() + kTeamSizes.size() : 0);
    // One round of trials gets a third of the budget. The rest goes to checking outputs, to second trials and to later
    // rounds.
    slice_ = plan.budget / (3 * in_a_round);
  }

  Tuned run() {
    best_.trial = best_.start = measure(best_.settings, Timing::kWhole);
    if (best_.start.verdict != Trial::Verdict::kMeasured)
      throw Error("the settings to start from do not work: " + best_.start.reason);
    tried_.insert(label(best_.settings));
    for (std::size_t known = 0; known != tried_.size();) {
      const bool first_round = known == 0;
      known = tried_.size();
      if (plan_.batches) {
        vary([](Settings& s) -> int& { return s.runtime.batch_size; }, kBatchSizes);
        vary([](Settings& s) -> int& { return s.runtime.streams; }, kStreamCounts);
        if (first_round) vary_team_sizes();
      }
      vary([](Settings& s) -> int& { return s.server.threads; }, thread_counts(plan_.max_threads));
    }
    if (!is_in_time(best_.trial)) {
      throw Error(fmt::format("no candidate meets the latency limit of {} ms. The nearest has {:.4g} ms: {}.",
                              plan_.max_latency_ms, best_.trial.p99_latency_ms, label(best_.settings)));
    }
    return best_;
  }

 private:
  /// Tries the larger `values` of one setting and then the smaller, each way until two steps in a row have gained
  /// nothing. `values` must be sorted.
  void vary(int& (*setting)(Settings&), std::span<const int> values) {
    const auto walk = [&](auto next, const auto& end) {
      for (int misses = 0; next != end && misses < 2; ++next) {
        Settings candidate = best_.settings;
        setting(candidate) = *next;
        misses = adopt_if_better(candidate) ? 0 : misses + 1;
      }
    };
    const auto [not_below, above] = std::equal_range(values.begin(), values.end(), setting(best_.settings));
    walk(above, values.end());
    walk(std::make_reverse_iterator(not_below), values.rend());
  }

  /// Finds the best team size for each kernel. One kernel's gain is too small to see in the total time, so the kernels
  /// are timed one by one. On a single stream they do not affect each other, so one trial for each size serves them
  /// all.
  void vary_team_sizes() {
    Settings fastest = best_.settings;
    std::array<double, kKernelNames.size()> least_seconds = {};
    least_seconds.fill(std::numeric_limits<double>::infinity());
    for (const int size : kTeamSizes) {
      Settings probe = best_.settings;
      probe.runtime.streams = 1;
      probe.runtime.team_sizes.fill(size);
      if (!has_time_for(probe)) return;
      const Trial trial = measure(probe, Timing::kEachKernel);
      for (std::size_t i = 0; i < kKernelNames.size(); ++i) {
        const auto timed = trial.kernel_seconds.find(kKernelNames[i]);
        if (timed == trial.kernel_seconds.end() || timed->second >= least_seconds[i]) continue;
        least_seconds[i] = timed->second;
        fastest.runtime.team_sizes[i] = size;
      }
    }
    adopt_if_better(fastest);
  }

  /// Lest noise decide, a candidate must beat the best so far in two trials. The worse figures of the two are kept.
  bool adopt_if_better(const Settings& candidate) {
    if (!tried_.insert(label(candidate)).second) return false;
    std::array<Trial, 2> trials;
    for (Trial& trial : trials) {
      if (!has_time_for(candidate)) return false;
      trial = measure(candidate, Timing::kWhole);
      if (!is_better(trial)) return false;
    }
    best_.settings = candidate;
    best_.trial.events_per_second = std::min(trials[0].events_per_second, trials[1].events_per_second);
    best_.trial.p99_latency_ms = std::max(trials[0].p99_latency_ms, trials[1].p99_latency_ms);
    return true;
  }

  bool is_in_time(const Trial& trial) const {
    return plan_.max_latency_ms == 0 || trial.p99_latency_ms <= plan_.max_latency_ms;
  }

  bool is_better(const Trial& trial) const {
    if (trial.verdict != Trial::Verdict::kMeasured) return false;
    if (!is_in_time(best_.trial)) return trial.p99_latency_ms < best_.trial.p99_latency_ms;
    return is_in_time(trial) && trial.events_per_second > kLeastGain * best_.trial.events_per_second;
  }

  /// A trial fills every batch at least twice, which can take longer than the time that it is given.
  bool has_time_for(const Settings& candidate) {
    const int in_flight = plan_.batches ? candidate.runtime.streams * candidate.runtime.batch_size : 0;
    const Seconds needed = std::max(shortest_trial_, Seconds(2 * in_flight / best_.trial.events_per_second));
    const bool enough = elapsed() + needed <= plan_.budget;
    best_.out_of_time = best_.out_of_time || !enough;
    return enough;
  }

  Trial measure(const Settings& candidate, Timing timing) {
    const Seconds before = elapsed();
    Trial trial = run_trial_(candidate, slice_, timing);
    std::string outcome;
    if (trial.verdict == Trial::Verdict::kMeasured) {
      shortest_trial_ = std::min(shortest_trial_, elapsed() - before);
      outcome = timing == Timing::kEachKernel
                    ? "timed each kernel"
                    : fmt::format("{:.1f} events/s, p99 {:.4g} ms{}", trial.events_per_second, trial.p99_latency_ms,
                                  is_in_time(trial) ? "" : ", over the limit");
    } else if (trial.verdict == Trial::Verdict::kWrongOutput) {
      ++best_.wrong_candidates;
      outcome = "REJECTED, " + trial.reason;
    } else {
      outcome = "skipped, " + trial.reason;
    }
    log_(label(candidate) + ": " + outcome);
    return trial;
  }

  std::string label(const Settings& settings) const {
    const RuntimeSettings& runtime = settings.runtime;
    std::vector<std::string> parts;
    if (plan_.max_threads > 0) parts.push_back(fmt::format("threads {}", settings.server.threads));
    if (plan_.batches) parts.push_back(fmt::format("streams {}, batch {}", runtime.streams, runtime.batch_size));
    const std::set<int> sizes(runtime.team_sizes.begin(), runtime.team_sizes.end());
    if (sizes.size() > 1) {
      parts.emplace_back("teams by kernel");
      if (runtime.team_sizes != start_sizes_) parts.back() += " as timed";
    } else if (*sizes.begin() > 0) {
      parts.push_back(fmt::format("teams of {}", *sizes.begin()));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  Seconds elapsed() const { return std::chrono::steady_clock::now() - started_; }

  const TuningPlan& plan_;
  const RunTrial& run_trial_;
  const std::function<void(const std::string&)>& log_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Tuned best_;
  const decltype(RuntimeSettings::team_sizes) start_sizes_ = best_.settings.runtime.team_sizes;
  std::set<std::string> tried_;  ///< by label
  Seconds slice_ = {};           ///< the time for one trial
  Seconds shortest_trial_ = Seconds::max();
};

}  // namespace

Tuned tune(const Settings& start, const TuningPlan& plan, const RunTrial& run_trial,
           const std::function<void(const std::string&)>& log) {
  return Search(start, plan, run_trial, log).run();
}

}  // namespace pixeltrack
