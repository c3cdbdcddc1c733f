#include "client/sender.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/model/results.h"
#include "proto/confirmation.h"
#include "proto/messages.h"
#include "proto/wire.h"

namespace pixeltrack::client {
namespace {

using Failure = Client::Failure;

/// How closely the time limits are kept.
constexpr std::chrono::milliseconds kTick(10);
/// Servers that take other events may turn one away for ever, as when they have no room for its reply.
constexpr int kManyAttempts = 10;
/// gRPC aborts the process on a message that protobuf cannot encode, from 2 GiB.
constexpr std::size_t kMaxRequestBytes = 1 << 30;

Client::Options checked(const Client::Options& options) {
  const auto check = [](const char* name, double value, double least, double most) {
    if (value >= least && value <= most) return;
    throw Error(fmt::format("the client's option `{}` is {}, but must be from {} to {}.", name, value, least, most));
  };
  check("streams", options.streams, 1, 1024);
  check("window", options.window, 0, 1e6);
  check("reply_timeout", options.reply_timeout.count(), 1e-3, 1e9);
  check("outage_timeout", options.outage_timeout.count(), 1e-3, 1e9);
  check("refresh_interval", options.refresh_interval.count(), 1e-3, 1e9);
  const Access files(options);
  return options;
}

/// Serialises the request into `memory`, or onto the heap if that is null or full. This is the only copy that the
/// client makes of an event, and on the heap it leaves out what the caller lends. Returns false if the event is too
/// large for a message.
bool encode(std::uint64_t id, const Client::Request& request, SharedMemory* memory, Job& job) {
  encode_head({.id = id, .run = request.run, .lumisection = request.lumisection, .event = request.event_number},
              request.event, job.request);
  job.request.set_preset(request.preset);
  job.request.clear_time_budget_us();
  job.request_size = job.request.ByteSizeLong() + input_bytes(request.event);
  if (job.request_size > kMaxRequestBytes) return false;
  if (memory == nullptr && request.owner_of_fragments) job.lent_bytes = last_bytes_of_input(request.event);
  if (!job.lent_bytes.empty()) job.lender = request.owner_of_fragments;
  job.request_size -= job.lent_bytes.size();
  const std::size_t room = job.request_size + kMaxFieldStartBytes;  // for the time budget
  if (memory != nullptr) job.request_bytes = memory->allocate(room);
  if (!job.request_bytes.owner) {
    // After a stream has broken, gRPC may still hold the job's earlier request.
    if (job.heap.bytes.size() < room || job.heap.owner.use_count() > 1) {
      const std::shared_ptr<std::byte[]> bytes = std::make_unique_for_overwrite<std::byte[]>(room);
      job.heap = {{bytes.get(), room}, bytes};
    }
    job.request_bytes = job.heap;
  }
  write_input(request.event, write_fields(job.request, job.request_bytes.bytes.data()), !job.lent_bytes.empty());
  return true;
}

void release_buffers(Job& job) {
  job.request_bytes = job.reply_room = {};
  job.lent_bytes = {};
  job.lender = nullptr;
  job.reply_pieces.clear();
  job.reply_message = nullptr;
}

void decode(const Job& job, Client::Reply& reply) {
  try {
    decode_reply(job.reply, PieceReader(job.reply_pieces), reply.result);
  } catch (const Error& error) {
    refuse(reply.result, Status::kFailed, fmt::format("the reply is inconsistent: {}", error.what()));
  }
  reply.failure = job.progress.failure;
  if (const std::optional<std::string> cause = why_unconfirmed(what_is_asked(job.request), job.reply)) {
    refuse(reply.result, Status::kFailed, *cause);
    reply.failure = Failure::kUnconfirmed;
  }
  reply.conditions = job.reply.conditions();
  reply.conditions_hash = job.reply.conditions_hash();
  reply.preset = job.reply.preset();
  reply.preset_hash = job.reply.preset_hash();
  reply.version = job.reply.version();
  reply.wait_time = std::chrono::duration<double, std::micro>(job.reply.wait_us());
  reply.work_time = std::chrono::duration<double, std::micro>(job.reply.work_us());
  reply.server = job.progress.server;
  reply.attempts = job.progress.attempts;
  reply.submitted = job.progress.submitted;
  reply.finished = job.progress.finished;
}

}  // namespace

Sender::Sender(const Client::Options& options, Resolver resolver)
    : options_(checked(options)),
      server_list_(options.servers, std::move(resolver)),
      farm_(options_, poller_, [this](std::string notice) {
        if (options_.on_notice) notices_.push_back(std::move(notice));
      }) {
  const std::lock_guard lock(mutex_);
  callback_thread_ = std::thread([this] { run_callbacks(); });
  stream_thread_ = std::thread([this] { run_streams(); });
  resolver_thread_ = std::thread([this] { run_resolver(); });
}

Sender::~Sender() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    farm_.close();
    closed_.notify_one();
  }
  stream_thread_.join();
  deliverable_.notify_one();
  callback_thread_.join();
  resolver_thread_.join();
}

void Sender::wait_for_server() {
  std::unique_lock lock(mutex_);
  tick_.wait(lock, [this] { return closing_ || farm_.open() || farm_.absent() || farm_.hopeless(Clock::now()); });
  if (!farm_.open()) throw Error(farm_.trouble());
}

void Sender::submit(const Client::Request& request, Client::Callback done) {
  const Clock::time_point called = Clock::now();
  if (!done) throw Error("an event needs a callback.");
  if (request.time_budget && std::isnan(request.time_budget->count())) throw Error("the time budget is not a number.");

  Jobs one;
  std::unique_lock lock(mutex_);
  // Only the callbacks' thread makes room, so it must not wait for any.
  if (!in_callback()) room_.wait(lock, [this] { return has_room(); });
  if (spare_.empty()) spare_.emplace_back();
  one.splice(one.end(), spare_, spare_.begin());
  ++outstanding_;
  if (has_room()) room_.notify_one();
  const std::uint64_t id = ++last_id_;
  const std::shared_ptr<SharedMemory> memory = farm_.likely_memory();
  lock.unlock();

  Job& job = one.front();
  job.progress = {.done = std::move(done), .budget = request.time_budget, .called = called, .submitted = Clock::now()};
  bool fits = false;
  try {
    fits = encode(id, request, memory.get(), job);
  } catch (const std::bad_alloc&) {
    lock.lock();
    if (--outstanding_ == 0) idle_.notify_all();
    throw;
  }

  lock.lock();
  if (!fits) give_up(one, one.begin(), Status::kTooBusy, Failure::kNone, "the event is larger than 1 GiB.");
  expire(one, job.progress.submitted);
  waiting_.splice(waiting_.end(), one);
  advance();
}

void Sender::wait() {
  if (in_callback()) throw Error("a callback cannot wait for itself.");
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return outstanding_ == 0; });
}

void Sender::run_streams() {
  std::chrono::milliseconds patience = kTick;
  for (Clock::time_point next_tick;;) {
    const std::function<void()> step = poller_.wait(patience);
    const std::lock_guard lock(mutex_);
    if (step) step();
    if (const Clock::time_point now = Clock::now(); now >= next_tick) {
      next_tick = now + kTick;
      farm_.watch(now);
      expire(waiting_, now);
      expire(suspects_, now);
      if (has_room()) room_.notify_one();
      tick_.notify_all();
    }
    // New events tend to follow a reply or a write closely. At other times, waking so often would be a waste.
    wakes_soon_ = farm_.may_hold(step != nullptr);
    advance();
    if (closing_ && farm_.empty()) return;
    patience = wakes_soon_ ? Stream::kLongestHold : kTick;
  }
}

void Sender::run_callbacks() {
  constexpr unsigned kRepliesPerWakeUp = 16;
  unsigned delivered = 0;
  Client::Reply reply;
  std::unique_lock lock(mutex_);
  while (true) {
    deliverable_.wait(lock,
                      [this] { return !notices_.empty() || !finished_.empty() || (closing_ && outstanding_ == 0); });
    if (notices_.empty() && finished_.empty()) return;
    const std::vector<std::string> notices = std::exchange(notices_, {});
    Jobs one;
    if (!finished_.empty()) one.splice(one.end(), finished_, finished_.begin());
    in_delivery_ = true;
    lock.unlock();

    for (const std::string& notice : notices) options_.on_notice(notice);
    for (Job& job : one) {
      decode(job, reply);
      release_buffers(job);
      // Whatever the callback holds is gone before `wait` returns.
      std::exchange(job.progress.done, nullptr)(reply);
    }

    lock.lock();
    in_delivery_ = false;
    outstanding_ -= one.size();
    spare_.splice(spare_.begin(), one);
    // Waking a thread costs a good part of what an event does, so `submit` is woken once for several replies. If a
    // callback is slow, the next tick wakes it.
    if (has_room() && (finished_.empty() || ++delivered % kRepliesPerWakeUp == 0)) room_.notify_one();
    if (outstanding_ == 0) idle_.notify_all();
  }
}

void Sender::run_resolver() {
  while (true) {
    const ServerList::Resolved resolved = server_list_.resolve();
    std::unique_lock lock(mutex_);
    if (closing_) return;
    farm_.update(resolved);
    // Without a server, new addresses are urgent.
    const Clock::time_point due = Clock::now() + std::chrono::ceil<Clock::duration>(options_.refresh_interval);
    do {
      const Clock::time_point until = std::min(due, Clock::now() + std::chrono::seconds(1));
      if (closed_.wait_until(lock, until, [this] { return closing_; })) return;
    } while (farm_.open() && Clock::now() < due);
  }
}

void Sender::advance() {
  Farm::Returns returns = farm_.collect();
  finished_.splice(finished_.end(), returns.answered);
  requeue(std::move(returns.unanswered));
  farm_.send(waiting_, suspects_);
  const bool delivering = in_delivery_ || !finished_.empty();
  farm_.write(wakes_soon_ && (has_room() || delivering));
  for (Jobs* jobs : {&suspects_, &waiting_}) {
    if (jobs->empty() || !(closing_ || farm_.hopeless(Clock::now()))) continue;
    const std::string cause = closing_ ? "the client was destroyed before the reply came." : farm_.trouble();
    while (!jobs->empty()) {
      give_up(*jobs, jobs->begin(), Status::kFailed, closing_ ? Failure::kClosed : Failure::kNoServer, cause);
    }
  }
  if (!finished_.empty() || !notices_.empty()) deliverable_.notify_one();
  if (has_room() && !delivering) room_.notify_one();
}

void Sender::requeue(Jobs jobs) {
  // They have waited longest, so they go first.
  const auto first_new = waiting_.begin();
  while (!jobs.empty()) {
    const Job::Progress& progress = jobs.front().progress;
    if (progress.deaths > Job::kSuspectDeaths) {
      give_up(jobs, jobs.begin(), Status::kFailed, Failure::kDeadly,
              "the event was in flight when servers died or hung three times, the last time alone.");
    } else if (progress.attempts >= kManyAttempts && Clock::now() - progress.submitted > options_.outage_timeout) {
      give_up(jobs, jobs.begin(), Status::kFailed, Failure::kNoServer,
              fmt::format("servers have turned the event away {} times.", progress.attempts));
    } else if (jobs.front().suspect()) {
      suspects_.splice(suspects_.end(), jobs, jobs.begin());
    } else {
      waiting_.splice(first_new, jobs, jobs.begin());
    }
  }
}

void Sender::expire(Jobs& jobs, Clock::time_point now) {
  for (auto next = jobs.begin(); next != jobs.end();) {
    const auto job = next++;
    if (const std::optional<Seconds> left = job->budget_left(now); left && *left <= Seconds(0)) {
      give_up(jobs, job, Status::kExpired, Failure::kNone, "the time budget ran out while it waited for a server.");
    }
  }
}

void Sender::give_up(Jobs& jobs, Jobs::iterator job, Status status, Failure failure, const std::string& message) {
  Result result;
  refuse(result, status, message);
  encode_head(job->request.id(), result, job->reply);
  job->reply_pieces.clear();
  job->progress.failure = failure;
  job->progress.server.clear();
  job->progress.finished = Clock::now();
  finished_.splice(finished_.end(), jobs, job);
}

bool Sender::has_room() const {
  return outstanding_ <
         (options_.window > 0 ? static_cast<std::size_t>(options_.window) : std::max<std::size_t>(1, farm_.capacity()));
}

}  // namespace pixeltrack::client
