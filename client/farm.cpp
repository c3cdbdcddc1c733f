#include "client/farm.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace pixeltrack::client {
namespace {

constexpr Seconds kShortestPause(0.05);
constexpr Seconds kLongestPause(2);
constexpr int kMaxFailedReplies = 3;

}  // namespace

bool Farm::Server::open() const {
  return std::ranges::any_of(streams, &Stream::open);
}

std::size_t Farm::Server::load() const {
  std::size_t events = 0;
  for (const Stream& stream : streams) events += stream.load();
  return events;
}

void Farm::Server::retire() {
  for (Stream& stream : streams) stream.retire();
}

Farm::Farm(const Client::Options& options, Poller& poller, Notify notify)
    : options_(options), poller_(poller), notify_(std::move(notify)) {}

void Farm::update(const ServerList::Resolved& resolved) {
  if (name_problems_ != resolved.problems) {
    for (const Problem& problem : resolved.problems) notify_(problem.text());
  }
  name_problems_ = resolved.problems;
  for (Server& server : servers_) {
    server.listed = std::ranges::count(resolved.targets, server.target) > 0;
    if (!server.listed) {
      server.retire();
    } else if (options_.streams > 1 && std::ranges::count_if(server.streams, &Stream::open) == options_.streams) {
      // Renew the oldest stream, since a server that is new behind a proxy gets only new streams.
      std::ranges::find_if(server.streams, &Stream::open)->retire();
    }
  }
  for (const Target& target : resolved.targets) {
    if (std::ranges::count(servers_, target, &Server::target) == 0) servers_.push_back({.target = target});
  }
  watch(Clock::now());
}

void Farm::watch(Clock::time_point now) {
  for (Server& server : servers_) {
    for (Stream& stream : server.streams) stream.watch(now);
    if (server.listed && now - server.troubled_at >= server.pause) open_streams(server);
  }
}

void Farm::open_streams(Server& server) {
  // A stream that is closing and idle is not replaced yet. It is about to end, and its cause may call for a pause.
  const auto counts = [](const Stream& stream) { return !stream.closing() || stream.load() == 0; };
  auto missing = options_.streams - std::ranges::count_if(server.streams, counts);
  if (missing <= 0) return;
  try {
    const Access access(options_);
    while (missing-- > 0)
      server.streams.emplace_back(poller_, access, server.target, options_.reply_timeout, server.takes_batches);
  } catch (const Error& error) {
    // The files were good at the start, so they may just be being replaced.
    note_trouble(server, {Ending::kUnreachable, error.what()});
  }
}

Farm::Returns Farm::collect() {
  const Clock::time_point now = Clock::now();
  Returns returns;
  for (Server& server : servers_) {
    for (Stream& stream : server.streams) {
      note_life(server, stream, now);
      take_answered(server, stream, returns);
    }
    server.streams.remove_if([&](Stream& stream) {
      const Ending* ending = stream.ending();
      if (ending == nullptr) return false;
      returns.unanswered.splice(returns.unanswered.end(), stream.take_unanswered());
      if (ending->kind == Ending::kNoBatches) {
        server.takes_batches = false;
      } else if (ending->kind != Ending::kUnneeded) {
        note_trouble(server, *ending);
      }
      // The other streams may lead to the same dead server, whose death must not be counted again for one event.
      if (ending->kind == Ending::kDeath) server.retire();
      return true;
    });
  }
  servers_.remove_if([](const Server& server) { return !server.listed && server.streams.empty(); });
  return returns;
}

void Farm::note_life(Server& server, Stream& stream, Clock::time_point now) {
  if (const v1::GetInfoReply* info = stream.take_info()) {
    std::ranges::for_each(agreement_.note({server.target.address, *info}, now), std::ref(notify_));
  }
  if (!stream.open()) return;
  ever_opened_ = true;
  if (!stream.proven()) return;
  last_served_ = now;
  if (!server.trouble || stream.started() < server.troubled_at) return;
  notify_(fmt::format("{}: it serves again", server.target.address));
  server.trouble.reset();
  server.pause = {};
}

void Farm::note_trouble(Server& server, const Ending& ending) {
  const Clock::time_point now = Clock::now();
  if (!server.trouble || server.trouble->kind != ending.kind) {
    notify_(fmt::format("{}: {}", server.target.address, ending.cause));
  }
  if (!server.trouble) server.first_cause = ending.cause;
  server.trouble = ending;
  server.takes_batches = true;  // a server that comes back may be of a newer release
  // Streams that fail together lengthen the pause once. The random factor spreads out the clients' returns.
  if (now - server.troubled_at >= server.pause) {
    server.pause = std::clamp(2 * server.pause, kShortestPause, kLongestPause) *
                   std::uniform_real_distribution(0.75, 1.0)(random_);
  }
  server.troubled_at = now;
}

void Farm::take_answered(Server& server, Stream& stream, Returns& returns) {
  const bool has_choice = servers_.size() > 1 || options_.streams > 1;
  for (Jobs jobs = stream.take_answered(); !jobs.empty();) {
    Job& job = jobs.front();
    if (servers_.size() > 1) std::ranges::for_each(agreement_.note(job), std::ref(notify_));
    const bool failed = has_choice && job.reply.status() == v1::STATUS_FAILED;
    if (failed) {
      // A server that fails every event answers fast, so as the least loaded it would draw them all.
      note_trouble(server, {Ending::kTurnedAway, "it fails events: " + job.reply.message()});
      server.retire();
    }
    Jobs& list = failed && ++job.progress.failures < kMaxFailedReplies ? returns.unanswered : returns.answered;
    list.splice(list.end(), jobs, jobs.begin());
  }
}

void Farm::send(Jobs& ordinary, Jobs& suspects) {
  Server* reserved = quarantine(!suspects.empty());
  if (reserved != nullptr && reserved->load() == 0)
    std::ranges::find_if(reserved->streams, &Stream::open)->send(suspects);
  while (!ordinary.empty()) {
    Stream* stream = least_loaded(reserved);
    if (stream == nullptr) return;
    stream->send(ordinary);
  }
}

void Farm::write(bool more_may_come) {
  for (Server& server : servers_) {
    for (Stream& stream : server.streams) stream.write(more_may_come);
  }
}

bool Farm::may_hold(bool more_expected) const {
  const auto holds = [&](const Stream& stream) { return stream.may_hold() && (more_expected || stream.has_unsent()); };
  return std::ranges::any_of(servers_,
                             [&](const Server& server) { return std::ranges::any_of(server.streams, holds); });
}

std::shared_ptr<SharedMemory> Farm::likely_memory() {
  const Stream* const stream = least_loaded(nullptr);
  return stream != nullptr ? stream->memory() : nullptr;
}

/// The address that is kept free for a suspect, or null. It is a whole address and not one stream, since any two
/// streams to a proxy may end at the same server.
Farm::Server* Farm::quarantine(bool suspects_wait) {
  Server* best = nullptr;
  for (Server& server : servers_) {
    if (std::ranges::any_of(server.streams, &Stream::holds_suspect)) return &server;
    if (suspects_wait && server.open() && (best == nullptr || server.load() < best->load())) best = &server;
  }
  return best;
}

Stream* Farm::least_loaded(const Server* barred) {
  // Among equally loaded streams the least recently used wins, so they take turns.
  const auto rank = [](const Stream& stream) {
    return std::tuple(static_cast<double>(stream.load()) / static_cast<double>(stream.capacity()), stream.last_used());
  };
  Stream* best = nullptr;
  for (Server& server : servers_) {
    if (&server == barred) continue;
    for (Stream& stream : server.streams) {
      if (stream.open() && stream.load() < stream.capacity() && (best == nullptr || rank(stream) < rank(*best)))
        best = &stream;
    }
  }
  return best;
}

void Farm::close() {
  for (Server& server : servers_) {
    server.listed = false;
    for (Stream& stream : server.streams) stream.abort({Ending::kUnneeded});
  }
}

bool Farm::open() const {
  return std::ranges::any_of(servers_, &Server::open);
}

std::size_t Farm::capacity() const {
  std::size_t events = 0;
  for (const Server& server : servers_) {
    for (const Stream& stream : server.streams) events += stream.open() ? stream.capacity() : stream.load();
  }
  return events;
}

bool Farm::all_in_trouble(const std::function<bool(Ending::Kind)>& of_kind) const {
  return name_problems_ && std::ranges::all_of(servers_, [&](const Server& server) {
           return !server.open() && server.trouble && of_kind(server.trouble->kind);
         });
}

bool Farm::absent() const {
  return all_in_trouble([](Ending::Kind kind) { return kind != Ending::kTurnedAway; });
}

bool Farm::hopeless(Clock::time_point now) const {
  if (now - last_served_ > options_.outage_timeout) return all_in_trouble([](Ending::Kind /*kind*/) { return true; });
  // A server that is dying hangs up too, so that counts only while these options have never been seen to work.
  return !servers_.empty() && all_in_trouble([this](Ending::Kind kind) {
    return kind == Ending::kRejected || (kind == Ending::kHungUp && !ever_opened_);
  });
}

std::string Farm::trouble() const {
  std::vector<Problem> problems = name_problems_.value_or(std::vector<Problem>());
  for (const Server& server : servers_) {
    std::string cause = server.trouble ? server.first_cause : "no answer yet";
    if (server.trouble && server.trouble->cause != cause) cause += ", and then " + server.trouble->cause;
    problems.push_back({server.target.address, cause});
  }
  if (problems.empty()) problems.push_back({options_.servers, "no address yet"});
  return no_answer(problems);
}

}  // namespace pixeltrack::client
