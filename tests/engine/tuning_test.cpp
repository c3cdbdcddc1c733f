// The auto-tuner: its search on made-up timings, its checks on real back ends, and the program.
#include "client/local/tuner.h"

#include "backends/registry.h"
#include "engine/settings/settings_file.h"
#include "tests/support/engine.h"
#include "tests/support/process.h"

namespace pixeltrack::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Tuning : public testing::Test {
 protected:
  Tuning() {
    start.runtime = {.backend = "checked", .devices = "0", .streams = 2, .batch_size = 4};
    start.server.threads = 8;
  }

  /// Best with 6 threads, 3 streams and large batches, of which those above 64 do not fit. `find_links` likes teams of
  /// 64, and `make_hits` of 256.
  static Trial model(const Settings& settings, Seconds /*duration*/, Timing timing) {
    const RuntimeSettings& runtime = settings.runtime;
    if (runtime.batch_size > 64) return {Trial::Verdict::kInvalid, "out of memory"};
    const double links = team_size(settings, "find_links") == 64 ? 1 : 2;
    const double hits = team_size(settings, "make_hits") == 256 ? 1 : 2;
    const double cost = (links + hits) * (1 + std::abs(runtime.streams - 3) + std::abs(settings.server.threads - 6));
    Trial trial = {.events_per_second = 1e6 * runtime.batch_size / cost, .p99_latency_ms = 1.0 * runtime.batch_size};
    if (timing == Timing::kEachKernel) trial.kernel_seconds = {{"find_links", links}, {"make_hits", hits}};
    return trial;
  }

  static int team_size(const Settings& settings, std::string_view kernel) {
    return settings.runtime.team_sizes.at(std::find(kKernelNames.begin(), kKernelNames.end(), kernel) -
                                          kKernelNames.begin());
  }

  Tuned search(const RunTrial& run_trial = model) {
    return tune(start, plan, run_trial, [this](const std::string& line) { log.push_back(line); });
  }

  Settings start;
  TuningPlan plan = {.budget = Seconds(1e6), .max_threads = 8, .batches = true};
  std::vector<std::string> log;
};

TEST_F(Tuning, FindsTheBestOfEachSettingAndSkipsWhatIsInvalid) {
  const Tuned tuned = search();
  EXPECT_EQ(tuned.settings.server.threads, 6);
  EXPECT_EQ(tuned.settings.runtime.streams, 3);
  EXPECT_EQ(tuned.settings.runtime.batch_size, 64);
  EXPECT_EQ(team_size(tuned.settings, "find_links"), 64);
  EXPECT_EQ(team_size(tuned.settings, "make_hits"), 256);
  EXPECT_EQ(team_size(tuned.settings, "list_pixels"), 0);
  EXPECT_FALSE(tuned.out_of_time);
  EXPECT_THAT(log, Contains(HasSubstr("batch 128: skipped, out of memory")));
}

TEST_F(Tuning, KeepsToTheLatencyLimitEvenIfTheStartDoesNot) {
  plan.max_latency_ms = 20;
  EXPECT_EQ(search().settings.runtime.batch_size, 16);
  plan.max_latency_ms = 2;
  EXPECT_EQ(search().settings.runtime.batch_size, 2);
  plan.max_latency_ms = 0.5;
  EXPECT_THAT([&] { search(); }, fails_with("no candidate meets the latency limit of 0.5 ms. The nearest has 1 ms"));
}

TEST_F(Tuning, WithoutTimeItMeasuresOnlyTheStart) {
  plan.budget = {};
  const Tuned tuned = search();
  EXPECT_TRUE(tuned.out_of_time);
  EXPECT_EQ(log.size(), 1);
  EXPECT_EQ(format_settings(tuned.settings), format_settings(start));
}

TEST_F(Tuning, SpendsNoTimeFarBeyondWhatHasStoppedGaining) {
  search([](const Settings&, Seconds, Timing) { return Trial{.events_per_second = 100}; });
  EXPECT_THAT(log, Contains(HasSubstr("batch 16:")));
  EXPECT_THAT(log, testing::Not(Contains(HasSubstr("batch 32:"))));
}

TEST_F(Tuning, OneLuckyTrialDoesNotWin) {
  plan.batches = false;
  int trials_of_four = 0;
  const Tuned tuned = search([&](const Settings& settings, Seconds, Timing) {
    return Trial{.events_per_second = settings.server.threads == 4 && trials_of_four++ == 0 ? 200. : 100.};
  });
  EXPECT_EQ(trials_of_four, 2);
  EXPECT_EQ(tuned.settings.server.threads, 8);
}

TEST_F(Tuning, ACandidateWithWrongOutputIsRejectedHoweverFast) {
  const RawEvent raw = simulate({.pileup = 0, .hard_collision = false, .gun = {.muons = 5}});
  const std::array events = {Event{raw.fragments()}};
  Conditions slightly_off = nominal();
  slightly_off.beam_spot.x += 1e-5F;
  const auto open = [&](const Settings& settings) {
    if (settings.server.threads == 1) throw Error("no such device");
    return make_backends(settings.server.threads == 2 ? slightly_off : nominal(), settings);
  };
  start.runtime.backend = "cpu";
  start.server.threads = plan.max_threads = 4;
  plan.batches = false;
  const Trials trials(open, events, start);
  const Tuned tuned = search([&](const Settings& settings, Seconds, Timing timing) {
    Trial trial = trials.run(settings, {}, timing);
    trial.events_per_second = 100. / settings.server.threads;
    return trial;
  });
  EXPECT_EQ(tuned.settings.server.threads, 3);
  EXPECT_EQ(tuned.wrong_candidates, 1);
  EXPECT_THAT(log, Contains("threads 2: REJECTED, its result of event 1 differs"));
  EXPECT_THAT(log, Contains("threads 1: skipped, no such device"));
}

TEST_F(Tuning, KernelsWithTeamSizesOfTheirOwnAreTimedAndGiveTheSameOutput) {
  const RawEvent raw = simulate({.pileup = 1});
  const std::array events = {Event{raw.fragments()}};
  const Trials trials([](const Settings& settings) { return make_backends(nominal(), settings); }, events,
                      cpu_settings());
  start.runtime.streams = start.runtime.batch_size = 1;
  for (std::size_t i = 0; i < kKernelNames.size(); ++i) start.runtime.team_sizes[i] = 1 + 9 * static_cast<int>(i);
  const Trial trial = trials.run(start, {}, Timing::kEachKernel);
  ASSERT_EQ(trial.verdict, Trial::Verdict::kMeasured) << trial.reason;
  EXPECT_GT(trial.kernel_seconds.at("find_links"), 0);
  EXPECT_GT(trial.p99_latency_ms, 0);

  start.runtime.backend = "checked,cpu";
  start.checks.fault_at_launch = 1;
  // Now and then cpu takes every event of so short a trial, and nothing fails.
  std::string reason;
  for (int tries = 0; tries < 50 && reason.empty(); ++tries) reason = trials.run(start, {}, Timing::kWhole).reason;
  EXPECT_THAT(reason, HasSubstr("a kernel has failed"));
}

TEST(TuningProgram, WritesTheGivenSettingsWithWhatItFound) {
  const TemporaryFolder folder;
  ASSERT_EQ(run({program("sim"), "--output", folder / "data", "--events", "2", "--pileup", "0"}).status, 0);
  const std::string given = "limits.hits = 5000\n[[presets]]\nname = 'same'\nfile = '/dev/null'";
  write_file(folder / "my.toml", given);
  const auto tuning = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {program("standalone"), "--data", "data", "--config", "my.toml", "--backend", "cpu",
                                 "--numberOfThreads", "2", "--tune-seconds", "0.3"});
    return run(flags, folder.path());
  };
  EXPECT_THAT(tuning({"--tune", "my.toml", "--tune-latency", "1e-6"}).err, HasSubstr("no candidate meets"));
  EXPECT_EQ(read_file(folder / "my.toml"), given);
  EXPECT_THAT(tuning({"--tune", "missing/my.toml"}).err, HasSubstr("cannot write"));
  EXPECT_EQ(tuning({"--tune", "my.toml", "--tune-latency", "nan"}).status, 2);

  const Outcome outcome = tuning({"--tune", "my.toml"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Settings tuned = read_settings(folder / "my.toml");
  EXPECT_THAT(tuned.server.threads, testing::AnyOf(1, 2));
  EXPECT_EQ(tuned.limits.hits, 5000);
  EXPECT_EQ(tuned.presets.size(), 1);
  EXPECT_THAT(tuned.conditions, testing::IsEmpty()) << "or a server's --data would be refused";
  EXPECT_THAT(read_file(folder / "my.toml"), testing::Not(HasSubstr("reconstruction.")));
}

}  // namespace
}  // namespace pixeltrack::test
