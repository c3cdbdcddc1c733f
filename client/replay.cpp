#include "client/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <set>

#include "client/event_source.h"
#include "client/inquiry.h"
#include "engine/formats/event_files.h"
#include "engine/formats/result_tables.h"
#include "engine/formats/submission_file.h"
#include "engine/model/results.h"
#include "engine/system/interruption.h"

namespace pixeltrack::client {
namespace {

/// The tables keep results until all earlier ones have come, which takes long if a server hangs.
constexpr std::uint64_t kMaxEarlyResults = 256;

EventFile event_file_of(const ReplayOptions& options) {
  if (!options.frd.empty()) return {options.frd, EventFile::Kind::kFrd};
  if (!options.trackml.empty()) return {std::vector{options.trackml}, EventFile::Kind::kTrackml, options.data};
  if (!options.hits.empty()) return {std::vector{options.hits}, EventFile::Kind::kHits};
  return {std::vector{raw_file_in(options.data)}};
}

/// A server of release 0.1 cannot give the tracks' details, and the tables then do without them.
Products products_for_tables(const Client::Options& servers, const ReplayObserver& observer) {
  Products products = ResultTables::kProducts;
  for (const auto& answer : ask_for_info(servers)) {
    if (answer.reply && std::ranges::count(answer.reply->options(), "products.track_details") == 0)
      products.track_details = false;
  }
  if (!products.track_details && observer.warning)
    observer.warning("a server is of an older release, so tracks.csv will have no `nearest_vertex` or `layers`.");
  return products;
}

Provenance provenance_of(const Client::Reply& reply) {
  return {reply.version,     reply.conditions, reply.conditions_hash, reply.preset,
          reply.preset_hash, reply.wait_time,  reply.work_time};
}

/// An event's *place* counts the events that were sent, from 1. Its *number* is what users know it by, and differs from
/// the place only in a file of hits.
class Replay {
 public:
  Replay(const Client::Options& servers, const ReplayOptions& options, const ReplayObserver& observer)
      : options_(options),
        observer_(observer),
        events_(options.duration ? options.events.value_or(UINT64_MAX) : options.events),
        source_(event_file_of(options), events_, observer.warning),
        client_(servers) {
    expect_to_be_spared(options.hits, options.output);
    if (options.validation) {
      distinct_events_ = count_events(event_file_of(options), events_.value_or(UINT64_MAX));
      validator_.emplace(options.data, distinct_events_);
    }
    // Earlier tables are replaced only once there is an event to send and a server to take it.
    next_event_ = source_.next();
    client_.wait_for_server();
    if (!options.submission.empty()) submission_.emplace(options.submission);
    if (options.output.empty()) return;
    products_ = products_for_tables(servers, observer);
    tables_.emplace(options.output);
    on_interruption_.emplace([this](const std::string& cause) {
      stop(cause);
      end_tables();
      std::cerr << "pixeltrack-client: " << cause << "; the tables are incomplete.\n";
    });
  }

  ReplaySummary run() {
    start_ = Clock::now();
    // If the file breaks off, the events before that point still get their results.
    note_failure([this] {
      for (; next_event_ != nullptr && wait_for_turn(); next_event_ = source_.next()) submit();
    });
    client_.wait();
    summary_.time = Clock::now() - start_;
    if (submission_) note_failure([this] { submission_->close(); });
    if (tables_) end_tables();
    const std::lock_guard lock(mutex_);
    return summary_;
  }

 private:
  using Clock = Client::Clock;
  using Seconds = Client::Seconds;

  void note_failure(const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      stop(error.what());
    }
  }

  void stop(const std::string& cause) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(summary_.failures, cause) == 0) summary_.failures.push_back(cause);
    changed_.notify_one();
  }

  /// Closes the tables, and marks them as incomplete if anything has ended the replay early.
  void end_tables() {
    std::unique_lock lock(mutex_);
    const std::vector<std::string> failures = summary_.failures;
    const std::uint64_t last_sent = last_admitted_;
    lock.unlock();
    note_failure([&] { failures.empty() ? tables_->close() : tables_->abandon(failures.front(), last_sent); });
  }

  /// When an event is due, counted from the start. Without a rate every event is due at once.
  Seconds due(std::uint64_t place) const {
    return Seconds(options_.rate ? static_cast<double>(place - 1) / *options_.rate : 0);
  }

  /// Returns false if no more events are to go.
  bool wait_for_turn() {
    const std::uint64_t place = summary_.sent + 1;
    const Seconds end(options_.duration.value_or(INFINITY));
    if (due(place) >= end) return false;

    std::unique_lock lock(mutex_);
    const auto stopped = [this] { return !summary_.failures.empty(); };
    if (options_.rate) changed_.wait_until(lock, start_ + std::chrono::ceil<Clock::duration>(due(place)), stopped);
    changed_.wait(lock, [&] {
      return stopped() || !tables_ || awaited_.empty() ||
             place - *awaited_.begin() - awaited_.size() < kMaxEarlyResults;
    });
    if (stopped()) return false;
    if (Clock::now() - start_ >= end) {
      const auto scheduled = static_cast<std::uint64_t>(std::ceil(end.count() * options_.rate.value_or(0)));
      summary_.unsent = std::clamp(scheduled, summary_.sent, events_.value_or(UINT64_MAX)) - summary_.sent;
      return false;
    }
    if (tables_) tables_->set_name(place, next_event_->number, next_name());
    awaited_.insert(place);
    last_admitted_ = place;
    return true;
  }

  EventName next_name() const {
    return next_event_->own_name.value_or(
        EventName{{options_.request.run, options_.request.lumisection}, next_event_->number});
  }

  /// What the handling of a reply must know of its event.
  struct Sent {
    std::uint64_t place;
    std::uint64_t number;
    std::optional<EventName> own_name;
    std::uint64_t expected_events;
  };

  void submit() {
    Client::Request request = options_.request;
    const std::uint64_t place = ++summary_.sent;
    const Event input = next_event_->view();
    const Sent sent = {place, next_event_->number, next_event_->own_name, source_.expected()};
    if (!next_event_->error.empty()) {
      Client::Reply refusal;
      refuse(refusal.result, Status::kInvalid, next_event_->error);
      return finish(sent, refusal);
    }
    const EventName name = next_name();
    request.run = name.time.run;
    request.lumisection = name.time.lumisection;
    request.event_number = name.number;
    request.event.fragments = input.fragments;
    request.owner_of_fragments = source_.owner();
    request.event.hits = input.hits;
    if (submission_ && !source_.is_repeating()) submission_->expect(place, *next_event_);
    request.event.regions = options_.regions;
    request.event.products = products_;
    request.event.products.long_tracks = true;
    // The budget of a late event has been running since it was due, as its latency has.
    if (request.time_budget && options_.rate) *request.time_budget -= Clock::now() - start_ - due(place);
    client_.submit(request, [this, sent](const Client::Reply& reply) { finish(sent, reply); });
  }

  void finish(const Sent& sent, const Client::Reply& reply) {
    {
      const std::lock_guard lock(reply_mutex_);
      note_failure([&] { receive(sent, reply); });
      show_progress(sent.expected_events);
    }
    const std::lock_guard lock(mutex_);
    awaited_.erase(sent.place);
    if (tables_) changed_.notify_one();
  }

  void receive(const Sent& sent, const Client::Reply& reply) {
    const std::uint64_t place = sent.place;
    const Result& result = reply.result;
    ++summary_.by_status[result.status];
    if (reply.attempts > 1) ++summary_.resent;
    if (reply.failure == Client::Failure::kNoServer) {
      stop(result.message);
      if (tables_) tables_->add(place, result);
      return;
    }

    ++summary_.answered;
    if (submission_) submission_->add(place, result);
    if (!reply.server.empty()) ++summary_.by_server[reply.server];
    if (!reply.conditions.empty()) ++summary_.by_conditions[{reply.conditions, reply.conditions_hash}];
    if (!reply.preset.empty()) ++summary_.by_preset[{reply.preset, reply.preset_hash}];
    if (reply.finished != Clock::time_point()) {  // a spoilt event was never submitted
      summary_.latencies.add(options_.rate ? reply.finished - start_ - due(place) : reply.finished - reply.submitted);
    }
    if (result.status == Status::kOk) {
      ++summary_.ok;
      summary_.tracks += result.counts.tracks;
      summary_.vertices += result.counts.vertices;
      summary_.faults += result.counts.errors;
      summary_.silent_feds.insert(result.silent_feds.begin(), result.silent_feds.end());
      validate(sent, result);
    } else {
      observer_.trouble(describe_event(sent.number, sent.own_name),
                        fmt::format("no result ({}): {}", name(result.status), result.message));
    }
    if (tables_) tables_->add(place, result, provenance_of(reply));
  }

  void validate(const Sent& sent, const Result& result) {
    if (!validator_) return;
    if (const auto gap = validator_->check((sent.place - 1) % distinct_events_, result)) {
      observer_.trouble(describe_event(sent.number, sent.own_name), *gap);
    } else {
      ++summary_.validated;
    }
  }

  void show_progress(std::uint64_t expected) const {
    const double of_events = static_cast<double>(summary_.answered) / static_cast<double>(expected);
    const double of_time = (Clock::now() - start_) / Seconds(options_.duration.value_or(INFINITY));
    observer_.progress(summary_.answered, std::min(1.0, std::max(of_events, of_time)));
  }

  const ReplayOptions& options_;
  const ReplayObserver& observer_;
  std::optional<std::uint64_t> events_;
  EventSource source_;
  const OwnedEvent* next_event_ = nullptr;
  std::uint64_t distinct_events_ = 0;
  std::optional<Validator> validator_;
  std::optional<ResultTables> tables_;
  Products products_;
  std::optional<SubmissionFile> submission_;
  Clock::time_point start_;
  /// `sent` and `unsent` belong to the thread of `run`, `failures` to `mutex_`, and the rest to `reply_mutex_`.
  ReplaySummary summary_;
  std::mutex reply_mutex_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::uint64_t> awaited_;
  std::uint64_t last_admitted_ = 0;  ///< the place of the last event that was allowed to go
  std::optional<OnInterruption> on_interruption_;
  Client client_;  ///< last, so that no callback outlives what it uses
};

}  // namespace

ReplaySummary replay(const Client::Options& servers, const ReplayOptions& options, const ReplayObserver& observer) {
  return Replay(servers, options, observer).run();
}

}  // namespace pixeltrack::client
