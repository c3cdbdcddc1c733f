#include "client/replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "client/event_source.h"
#include "engine/io/event_files.h"
#include "engine/io/result_tables.h"
#include "engine/model/results.h"

namespace pixeltrack {
namespace {

class Replay {
 public:
  Replay(const Connection& connection, const ReplayOptions& options, const ReplayObserver& observer)
      : options_(options), observer_(observer), source_(options.data / kRawFileName, options.events) {
    if (options.validation) {
      distinct_events_ = count_events(options.data / kRawFileName, options.events.value_or(UINT64_MAX));
      validator_.emplace(options.data, distinct_events_);
    }
    // Earlier tables are replaced only once there is an event to send and a server to take it.
    next_event_ = source_.next();
    const ServerInfo server = connection.info();
    window_ = std::max(1U, options.in_flight.value_or(server.max_events_per_stream));
    if (!options.output.empty()) tables_.emplace(options.output);
    stream_ = connection.open_stream();
  }

  ReplaySummary run() {
    const auto start = std::chrono::steady_clock::now();
    note_failure([this] {
      for (fill_window(); stream_->in_flight() > 0; fill_window()) receive();
    });
    summary_.time = std::chrono::steady_clock::now() - start;
    note_failure([this] {
      if (tables_) tables_->close();
    });
    return summary_;
  }

 private:
  void note_failure(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      summary_.failures.emplace_back(error.what());
    }
  }

  void fill_window() {
    while (next_event_ != nullptr && stream_->in_flight() < window_) {
      const std::uint64_t number = ++summary_.sent;
      stream_->send(
          {.id = number, .run = options_.run, .lumisection = options_.lumisection, .event = number},
          {.fragments = next_event_->fragments(), .products = tables_ ? ResultTables::kProducts : Products()});
      // If the file breaks off, the events before that point still get their results.
      next_event_ = nullptr;
      note_failure([this] { next_event_ = source_.next(); });
    }
  }

  void receive() {
    stream_->receive(answer_);
    ++summary_.answered;
    summary_.latencies.add(answer_.latency);
    const Result& result = answer_.result;
    if (result.status == Status::kOk) {
      ++summary_.ok;
      summary_.tracks += result.counts.tracks;
      summary_.vertices += result.counts.vertices;
      summary_.faults += result.counts.errors;
      validate();
    } else {
      observer_.trouble(answer_.id, fmt::format("no result ({}): {}", name(result.status), result.message));
    }
    if (tables_) tables_->add(answer_.id, result);
    observer_.progress(summary_.answered, source_.expected());
  }

  void validate() {
    if (!validator_) return;
    if (const auto gap = validator_->check((answer_.id - 1) % distinct_events_, answer_.result)) {
      observer_.trouble(answer_.id, *gap);
    } else {
      ++summary_.validated;
    }
  }

  const ReplayOptions& options_;
  const ReplayObserver& observer_;
  EventSource source_;
  const RawEvent* next_event_ = nullptr;
  std::uint64_t distinct_events_ = 0;
  std::optional<Validator> validator_;
  std::optional<ResultTables> tables_;
  std::size_t window_ = 0;
  std::unique_ptr<EventStream> stream_;
  Answer answer_;
  ReplaySummary summary_;
};

}  // namespace

ReplaySummary replay(const Connection& connection, const ReplayOptions& options, const ReplayObserver& observer) {
  return Replay(connection, options, observer).run();
}

}  // namespace pixeltrack
