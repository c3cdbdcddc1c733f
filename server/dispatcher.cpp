#include "server/dispatcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "engine/formats/conditions_files.h"
#include "engine/model/results.h"
#include "engine/monitor/monitor.h"
#include "engine/runtime/limits.h"
#include "pixeltrack/error.h"
#include "proto/wire.h"
#include "server/log.h"

namespace pixeltrack {
namespace {

constexpr std::size_t kSpareJobsPerThread = 8;
/// As good as no limit, and far from overflowing the clock.
constexpr std::uint64_t kMaxTimeBudgetUs = std::uint64_t{1} << 50;

}  // namespace

/// Owns itself from its submission until it has finished.
class Dispatcher::EventJob final : public Job {
 public:
  explicit EventJob(Dispatcher& dispatcher) : dispatcher_(dispatcher) {
    max_reply_bytes = dispatcher.max_reply_bytes_;
    census = &census_;
  }

  /// False if the request cannot be reconstructed; `result` then says why.
  bool accept(Message message, const Codec& codec, Recipient& recipient) {
    waited_unread_ = message.waited_unread;
    accepted_ = Clock::now() - waited_unread_;
    message_ = std::move(message);
    codec_ = &codec;
    recipient_ = &recipient;
    backend = 0;
    worked = {};
    finished_next = nullptr;
    lent_tracks = {};
    borrows_tracks = codec.reads_lent_tracks();
    is_copied_ = false;
    census_.wants_module_hits = dispatcher_.metrics_.monitor().wants_module_hits();
    bytes = dispatcher_.held_bytes(message_);
    request_.label = {};
    request_.preset.reset();
    request_.asked = {};
    request_.reply_room = message_.reply_room;
    preset_.clear();
    dispatcher_.metrics_.event_accepted(message_.size(), message_.is_shared);
    try {
      const bool decoded = decode();
      const std::shared_ptr<const Catalogue> catalogue = dispatcher_.catalogue();
      const std::optional<std::size_t> preset =
          request_.preset ? catalogue->find_preset(*request_.preset) : std::nullopt;
      if (preset) preset_ = catalogue->presets()[*preset].name;
      return decoded && choose_setup(*catalogue, preset);
    } catch (const std::bad_alloc&) {
      return refused(Status::kFailed, "out of memory");
    }
  }

  bool is_cancelled() const override { return recipient_->has_gone(); }

  /// A worker that reads a word twice could be led astray by a client that changes the word in between.
  void make_input_stable() override {
    if (!message_.is_shared || is_copied_) return;
    std::size_t size = 0;
    for (const Fragment& fragment : request_.fragments) size += fragment.bytes.size();
    if (private_copy_.size() < size) private_copy_.resize(size);
    std::byte* out = private_copy_.data();
    for (Fragment& fragment : request_.fragments) {
      std::byte* const start = std::exchange(out, write_bytes(fragment.bytes, out));
      fragment.bytes = {start, out};
    }
    is_copied_ = true;
  }

  void finish() override {
    std::unique_ptr<EventJob> self(this);
    if (setup) {
      waited += waited_unread_;
      dispatcher_.metrics_.event_waited(waited);
    }
    const auto* const next = static_cast<const EventJob*>(finished_next);
    Delivery delivery = {.reply = std::nullopt,
                         .room_bytes = result.status == Status::kOk ? make_room() : 0,
                         .another_follows = next != nullptr && next->recipient_ == recipient_};
    // The event is counted before its delivery, so that a client that has its reply finds it in the metrics.
    if (result.status == Status::kExpired && is_cancelled()) {
      dispatcher_.metrics_.event_cancelled();
    } else {
      delivery.reply = answer();
    }
    report_trouble();
    if (!preset_.empty()) {
      dispatcher_.metrics_.preset_used(preset_, result.status == Status::kOk,
                                       setup ? std::optional(waited) : std::nullopt, Clock::now() - accepted_);
    }
    Recipient& recipient = *recipient_;
    message_ = {};
    request_.copies.clear();
    setup = nullptr;
    if (result.status == Status::kOk && std::max(bytes, most_reply_bytes(result)) <= kMaxKeptBytes) {
      dispatcher_.keep_job(std::move(self));
    }
    recipient.deliver(std::move(delivery));
  }

 private:
  bool refused(Status status, std::string_view cause) {
    refuse(result, status, cause);
    return false;
  }

  bool decode() {
    const std::size_t limit = dispatcher_.max_request_bytes_;
    const bool oversized = message_.size() > limit;
    try {
      // An oversized request is decoded too, so that its refusal has the right id.
      codec_->decode(PieceReader(message_.pieces), request_);
    } catch (const Error& error) {
      if (!oversized) return refused(Status::kInvalid, error.what());
    }
    if (oversized) {
      return refused(Status::kTooBusy, fmt::format("the request is too large: server.max_request_bytes is {}", limit));
    }
    event = request_.event;
    // Hits have been copied out of the message. Letting it go keeps the event within the bytes that it is counted as.
    if (event.hits && event.fragments.empty() && !message_.is_shared) message_ = {{}, nullptr, message_.lease};
    const std::chrono::microseconds budget(std::min(request_.time_budget_us, kMaxTimeBudgetUs));
    deadline = budget.count() > 0 ? accepted_ + budget : Clock::time_point::max();
    return true;
  }

  RunTime time() const { return {request_.label.run, request_.label.lumisection}; }

  bool choose_setup(const Catalogue& catalogue, std::optional<std::size_t> preset) {
    if (!preset) return refused(Status::kInvalid, kNoSuchPreset);
    setup = catalogue.find(*preset, time());
    return setup || refused(Status::kNoConditions, catalogue.why_not_found(*preset, time()));
  }

  /// Counts the reply before it is built, and gives the bytes that were granted for it. If it cannot be built, the
  /// result becomes a refusal.
  std::size_t make_room() {
    const std::size_t size =
        codec_->measure(request_, {result, &static_cast<const NamedSetup&>(*setup).conditions, lent_tracks});
    try {
      check_reply_size(static_cast<std::int64_t>(size), max_reply_bytes);
    } catch (const TooBusy& cause) {
      refuse(result, Status::kTooBusy, cause.what());
      return 0;
    }
    if (recipient_->wait_for_room(size)) return size;
    refuse_as_cancelled(result);
    return 0;
  }

  std::optional<Reply> answer() {
    const auto* named = static_cast<const NamedSetup*>(setup.get());
    std::optional<Reply> reply;
    try {
      if (result.status == Status::kOk && named != nullptr) watch_charges(*named);
      reply = encode(named);
    } catch (const std::bad_alloc&) {
      result.status = Status::kFailed;
    }
    if (result.status == Status::kOk && named != nullptr) show_to_monitor(*named);
    Metrics& metrics = dispatcher_.metrics_;
    metrics.event_answered(backend, result, reply ? reply->bytes.size() : 0, Clock::now() - accepted_);
    return reply;
  }

  Reply encode(const NamedSetup* named) {
    const Verdict verdict = {result,
                             named != nullptr ? &named->conditions : nullptr,
                             lent_tracks,
                             named != nullptr ? &named->preset : nullptr,
                             std::chrono::ceil<std::chrono::microseconds>(waited),
                             std::chrono::ceil<std::chrono::microseconds>(worked)};
    try {
      return codec_->encode(request_, verdict);
    } catch (const Error& error) {
      refuse(result, Status::kTooBusy, error.what());
    } catch (const std::bad_alloc&) {
      refuse(result, Status::kFailed, "out of memory");
    }
    return codec_->encode(request_, verdict);
  }

  void show_to_monitor(const NamedSetup& named) const {
    try {
      dispatcher_.metrics_.monitor().record({named.layout, time(), result, lent_tracks, census_});
    } catch (const std::bad_alloc&) {
      // The reply matters more than the monitoring.
    }
  }

  void watch_charges(const NamedSetup& named) const {
    if (!named.charge_watch || event.hits || !named.charge_watch->is_due()) return;
    const std::optional<std::string> warning = named.charge_watch->check(event.fragments);
    if (!warning) return;
    log(Level::kWarning, fmt::format("with the conditions `{}` and the preset `{}`, {}", named.conditions.name,
                                     named.preset.name, *warning));
  }

  /// Logs and saves an event that has no result or was slow. One that merely ran out of time or was cancelled says
  /// nothing about its data, and is not saved.
  void report_trouble() const {
    const bool slow = worked > dispatcher_.slow_event_time_;
    const bool expired = result.status == Status::kExpired;
    if (!slow && (result.status == Status::kOk || (expired && is_cancelled()))) return;
    if (slow) dispatcher_.metrics_.event_was_slow();
    try {
      Result outcome;
      refuse(outcome, result.status, result.message);
      if (slow) {
        outcome.message += fmt::format("{}it was slow: {:.3f} s of work, over server.slow_event_seconds",
                                       result.message.empty() ? "" : "; ", Metrics::Duration(worked).count());
      }
      const EventLabel& label = request_.label;
      log(Level::kWarning, fmt::format("run {} lumisection {} event {}: {}: {}", label.run, label.lumisection,
                                       label.event, name(outcome.status), outcome.message));
      if (dispatcher_.saver_ && setup && (slow || !expired)) {
        dispatcher_.saver_->save(event, outcome, static_cast<const NamedSetup&>(*setup), time(), label.event);
      }
    } catch (const std::bad_alloc&) {
      // The reply matters more than the report.
    }
  }

  Dispatcher& dispatcher_;
  const Codec* codec_ = nullptr;
  Recipient* recipient_ = nullptr;
  Clock::duration waited_unread_ = {};
  Clock::time_point accepted_;
  Message message_;
  Request request_;
  Census census_;
  std::vector<std::byte> private_copy_;  ///< of fragments that came in shared memory
  bool is_copied_ = false;
  std::string preset_;  ///< its name; empty unless the catalogue has it
};

Dispatcher::Dispatcher(const Backends& backends, Scheduler& scheduler, Metrics& metrics, const Settings& settings)
    : backends_(backends),
      scheduler_(scheduler),
      metrics_(metrics),
      max_request_bytes_(settings.server.max_request_bytes),
      max_reply_bytes_(settings.server.max_reply_bytes),
      slow_event_time_(settings.server.slow_event_seconds) {
  spare_jobs_.reserve(kSpareJobsPerThread * scheduler.threads() + 2 * scheduler.capacity());
  reload(settings);
  if (settings.server.save_failed.empty()) return;
  const auto on_outcome = [&metrics](bool saved, const std::string& detail) {
    metrics.event_saved(saved);
    log(Level::kWarning, (saved ? "saved an event in " : "did not save an event: ") + detail);
  };
  saver_.emplace(EventSaver::Options{settings.server.save_failed, settings.server.max_saved_bytes, on_outcome},
                 settings);
}

Dispatcher::~Dispatcher() {
  scheduler_.wait();
}

void Dispatcher::submit(Message message, const Codec& codec, Recipient& recipient) {
  EventJob& job = *take_job().release();
  if (job.accept(std::move(message), codec, recipient)) {
    scheduler_.submit(job);
  } else {
    job.finish();
  }
}

std::size_t Dispatcher::held_bytes(const Message& message) const {
  const std::size_t size = message.size();
  return size > max_request_bytes_ ? 0 : size;
}

void Dispatcher::reload(const Settings& settings, FileStamps stamps) {
  // All sets are stamped before any is read, since one symbolic link may lead to several and be turned meanwhile.
  for (const ConditionsSource& source : settings.conditions) stamp_conditions(source.folder, stamps);
  auto loaded = std::make_shared<const Catalogue>(backends_, settings, catalogue().get());
  stamps.expect_unchanged();
  const std::lock_guard lock(mutex_);
  metrics_.set_presets(loaded->presets());
  metrics_.monitor().expect(loaded->layouts());
  catalogue_.swap(loaded);
  metrics_.set_conditions(catalogue_->sets());
}

std::shared_ptr<const Catalogue> Dispatcher::catalogue() const {
  const std::lock_guard lock(mutex_);
  return catalogue_;
}

std::unique_ptr<Dispatcher::EventJob> Dispatcher::take_job() {
  const std::lock_guard lock(mutex_);
  if (spare_jobs_.empty()) return std::make_unique<EventJob>(*this);
  std::unique_ptr<EventJob> job = std::move(spare_jobs_.back());
  spare_jobs_.pop_back();
  return job;
}

void Dispatcher::keep_job(std::unique_ptr<EventJob> job) {
  const std::lock_guard lock(mutex_);
  if (spare_jobs_.size() < spare_jobs_.capacity()) spare_jobs_.push_back(std::move(job));
}

}  // namespace pixeltrack
