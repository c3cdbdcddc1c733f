#include "client/commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "client/agreement.h"
#include "client/inquiry.h"
#include "client/printing.h"
#include "client/targets.h"
#include "engine/model/results.h"
#include "engine/system/progress_bar.h"

namespace pixeltrack::client {
namespace {

constexpr std::uint64_t kMaxListedEvents = 20;

ReplaySummary replay_with_progress(Client::Options servers, const ReplayOptions& options) {
  ProgressBar bar;
  std::mutex bar_mutex;  // a spoilt event is reported by the thread that reads it, perhaps during a notice
  std::uint64_t troubled = 0;
  const auto list_trouble = [&](const std::string& event, const std::string& cause) {
    const std::lock_guard lock(bar_mutex);
    bar.erase();
    if (++troubled <= kMaxListedEvents) complain(fmt::format("{}: {}", event, cause));
    if (troubled == kMaxListedEvents + 1) complain("further such events are counted, but not listed.");
  };
  servers.on_notice = [&](const std::string& notice) {
    const std::lock_guard lock(bar_mutex);
    bar.erase();
    complain(notice);
  };
  const auto show_progress = [&](std::uint64_t answered, double part) {
    const std::lock_guard lock(bar_mutex);
    bar.show(answered, part);
  };
  return replay(servers, options, {.progress = show_progress, .trouble = list_trouble, .warning = complain});
}

std::vector<std::string> failures_of(const ReplaySummary& summary, bool validation) {
  std::vector<std::string> failures = summary.failures;
  if (summary.ok < summary.sent) {
    const std::uint64_t lost = summary.sent - summary.answered;
    failures.push_back(fmt::format("{} of the {} events have no result{}.", summary.sent - summary.ok, summary.sent,
                                   lost > 0 ? fmt::format("; {} of those found no server", lost) : ""));
  }
  if (validation && summary.validated < summary.ok) {
    failures.push_back(
        fmt::format("validation failed for {} of {} results.", summary.ok - summary.validated, summary.ok));
  }
  return failures;
}

double milliseconds(const ReplaySummary& summary, int percent) {
  return 1000 * summary.latencies.percentile(percent).count();
}

double events_per_second(const ReplaySummary& summary) {
  return static_cast<double>(summary.answered) / summary.time.count();
}

void print_figures(const ReplaySummary& summary) {
  for (const auto& [set, events] : summary.by_conditions) {
    fmt::print("Conditions {} ({}): {} events\n", set.first, set.second, events);
  }
  for (const auto& [preset, events] : summary.by_preset) {
    fmt::print("Preset {} ({}): {} events\n", preset.first, preset.second, events);
  }
  if (summary.by_server.size() > 1) {
    for (const auto& [server, events] : summary.by_server) fmt::print("Server {}: {} events\n", server, events);
  }
  if (summary.resent > 0) fmt::print("Resent {} events\n", summary.resent);
  if (summary.unsent > 0) fmt::print("Fell behind the rate: {} events were not sent in time\n", summary.unsent);
  if (!summary.silent_feds.empty())
    fmt::print("FEDs that were silent in some event: {}\n", fmt::join(summary.silent_feds, ", "));
  fmt::print("Found {} tracks and {} vertices; faults in the raw data: {}\n", summary.tracks, summary.vertices,
             summary.faults);
  fmt::print(
      "Replayed {} events in {:.3f} s: {:.1f} events/s, latency p50 {:.2f} ms, p90 {:.2f} ms, p99 {:.2f} ms, "
      "max {:.2f} ms\n",
      summary.answered, summary.time.count(), events_per_second(summary), milliseconds(summary, 50),
      milliseconds(summary, 90), milliseconds(summary, 99), milliseconds(summary, 100));
}

Json to_json(const ReplaySummary& summary, bool validation, const std::vector<std::string>& failures) {
  Json json = {{"sent", summary.sent},
               {"resent", summary.resent},
               {"unsent", summary.unsent},
               {"events", Json::object()},
               {"validated", validation ? Json(summary.validated) : Json()},
               {"tracks", summary.tracks},
               {"vertices", summary.vertices},
               {"faults", summary.faults},
               {"silent_feds", summary.silent_feds},
               {"seconds", summary.time.count()},
               {"events_per_second", events_per_second(summary)},
               {"latency_ms", nullptr},
               {"servers", summary.by_server},
               {"conditions", Json::array()},
               {"presets", Json::array()},
               {"errors", failures}};
  for (const Status status : kStatuses) {
    json["events"][std::string(name(status))] = summary.by_status.contains(status) ? summary.by_status.at(status) : 0;
  }
  if (summary.answered > 0) {
    json["latency_ms"] = {{"p50", milliseconds(summary, 50)},
                          {"p90", milliseconds(summary, 90)},
                          {"p99", milliseconds(summary, 99)},
                          {"max", milliseconds(summary, 100)}};
  }
  for (const auto& [set, events] : summary.by_conditions) {
    json["conditions"].push_back({{"name", set.first}, {"hash", set.second}, {"events", events}});
  }
  for (const auto& [preset, events] : summary.by_preset) {
    json["presets"].push_back({{"name", preset.first}, {"hash", preset.second}, {"events", events}});
  }
  return json;
}

std::map<std::string, std::string> sorted_presets(const v1::GetStatusReply& status) {
  return {status.preset_hashes().begin(), status.preset_hashes().end()};
}

std::map<std::string, std::uint64_t> sorted_events(const v1::GetStatusReply& status) {
  return {status.events().begin(), status.events().end()};
}

Json to_json(const Answer<v1::GetStatusReply>& answer) {
  if (!answer.reply) return {{"server", answer.server}, {"ready", false}, {"error", answer.error}};
  const v1::GetStatusReply& status = *answer.reply;
  Json json = {{"server", answer.server},
               {"ready", status.ready()},
               {"uptime_seconds", status.uptime_seconds()},
               {"open_streams", status.open_streams()},
               {"events_in_flight", status.events_in_flight()},
               {"events", sorted_events(status)},
               {"conditions", Json::array()},
               {"presets", Json::array()}};
  for (const auto& [preset, hash] : sorted_presets(status))
    json["presets"].push_back({{"name", preset}, {"hash", hash}});
  for (const v1::ConditionsSet& set : status.conditions()) {
    json["conditions"].push_back({{"name", set.name()}, {"hash", set.hash()}, {"covers", set.covers()}});
  }
  return json;
}

void print_status(const std::string& server, const v1::GetStatusReply& status) {
  fmt::print("{}: {}, up {:.0f} s, {} streams, {} events in flight\n", server, status.ready() ? "ready" : "not ready",
             status.uptime_seconds(), status.open_streams(), status.events_in_flight());
  std::vector<std::string> counts;
  for (const auto& [outcome, events] : sorted_events(status)) counts.push_back(fmt::format("{} {}", events, outcome));
  fmt::print("  events: {}\n", fmt::join(counts, ", "));
  for (const v1::ConditionsSet& set : status.conditions()) {
    fmt::print("  conditions {} ({}): {}\n", set.name(), set.hash(), set.covers());
  }
  for (const auto& [preset, hash] : sorted_presets(status)) fmt::print("  preset {} ({})\n", preset, hash);
}

void print_info(const v1::GetInfoReply& info) {
  fmt::print(
      "version: {}\nbackend: {}\ndevice: {}\nthreads: {}\nmax_events_per_stream: {}\nmax_request_bytes: {}\n"
      "presets: {}\n",
      info.version(), info.backend(), info.device(), info.threads(), info.max_events_per_stream(),
      info.max_request_bytes(), fmt::join(info.presets(), ", "));
  // A server of release 0.1 does not send these lists.
  if (info.inputs().empty()) return;
  fmt::print("inputs: {}\noptions: {}\ndetectors: {}\n", fmt::join(info.inputs(), ", "),
             fmt::join(info.options(), ", "), fmt::join(info.detectors(), ", "));
}

template <class Reply>
void warn_of_differences(const std::vector<Answer<Reply>>& answers) {
  Agreement agreement;
  const Clock::time_point now = Clock::now();
  for (const Answer<Reply>& answer : answers) {
    if (answer.reply) std::ranges::for_each(agreement.note({answer.server, *answer.reply}, now), complain);
  }
}

/// Returns whether all have answered.
template <class Reply>
bool complain_of_the_silent(const std::vector<Answer<Reply>>& answers) {
  for (const Answer<Reply>& answer : answers) {
    if (!answer.reply) complain(no_answer({{answer.server, answer.error}}));
  }
  return std::ranges::all_of(answers, [](const Answer<Reply>& answer) { return answer.reply.has_value(); });
}

}  // namespace

int run_replay(const Client::Options& servers, const ReplayOptions& options, bool json) {
  const ReplaySummary summary = replay_with_progress(servers, options);
  const std::vector<std::string> failures = failures_of(summary, options.validation);
  for (const std::string& failure : failures) complain(failure);
  if (json) {
    print_json(to_json(summary, options.validation, failures));
  } else {
    if (options.validation && failures.empty()) fmt::print("Validation passed for all {} events\n", summary.validated);
    if (summary.answered > 0) print_figures(summary);
  }
  return failures.empty() ? 0 : 1;
}

int run_info(const Client::Options& servers, bool settings) {
  const auto answers = ask_for_info(servers);
  for (const auto& answer : answers) {
    if (!answer.reply) continue;
    if (answers.size() > 1) fmt::print("# {}\n", answer.server);
    if (settings) {
      fmt::print("{}", answer.reply->settings());
    } else {
      print_info(*answer.reply);
    }
  }
  warn_of_differences(answers);
  return complain_of_the_silent(answers) ? 0 : 1;
}

int run_status(const Client::Options& servers, bool json) {
  const auto answers = ask_for_status(servers);
  std::size_t ready = 0;
  Json list = Json::array();
  for (const auto& answer : answers) {
    if (answer.reply && answer.reply->ready()) ++ready;
    if (json) {
      list.push_back(to_json(answer));
    } else if (answer.reply) {
      print_status(answer.server, *answer.reply);
    }
  }
  if (json) print_json({{"servers", list}});
  warn_of_differences(answers);
  complain_of_the_silent(answers);
  if (ready == 0) return 1;
  return ready == answers.size() ? 0 : 3;
}

}  // namespace pixeltrack::client
