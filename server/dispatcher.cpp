#include "server/dispatcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "engine/model/results.h"
#include "pixeltrack/error.h"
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
  explicit EventJob(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  /// False if the request cannot be reconstructed; `result` then says why.
  bool accept(Message message, const Codec& codec, Recipient& recipient) {
    accepted_ = Clock::now();
    message_ = std::move(message);
    codec_ = &codec;
    recipient_ = &recipient;
    backend = 0;
    bytes = dispatcher_.held_bytes(message_);
    request_.label = {};
    request_.preset.reset();
    preset_.reset();
    dispatcher_.metrics_.event_accepted(message_.size());
    try {
      const bool decoded = decode();
      const std::shared_ptr<const Catalogue> catalogue = dispatcher_.catalogue();
      if (request_.preset) preset_ = catalogue->find_preset(*request_.preset);
      return decoded && choose_setup(*catalogue);
    } catch (const std::bad_alloc&) {
      return refused(Status::kFailed, "out of memory");
    }
  }

  bool is_cancelled() const override { return recipient_->has_gone(); }

  void finish() override {
    std::unique_ptr<EventJob> self(this);
    // Counted first, so that a client that has its reply finds it in the metrics.
    std::optional<Reply> reply;
    if (result.status == Status::kExpired && is_cancelled()) {
      dispatcher_.metrics_.event_cancelled();
    } else {
      reply = answer();
    }
    if (preset_) {
      dispatcher_.metrics_.preset_used(*preset_, result.status == Status::kOk,
                                       setup ? std::optional(waited) : std::nullopt, Clock::now() - accepted_);
    }
    Recipient& recipient = *recipient_;
    const std::size_t held = bytes;
    message_ = {};
    request_.copies.clear();
    setup = nullptr;
    if (result.status == Status::kOk && reply && std::max(held, reply->size) <= kMaxKeptBytes) {
      dispatcher_.keep_job(std::move(self));
    }
    recipient.deliver(std::move(reply), held);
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
      // An oversized one too, for its label.
      codec_->decode(PieceReader(message_.pieces), request_);
    } catch (const Error& error) {
      if (!oversized) return refused(Status::kInvalid, error.what());
    }
    if (oversized) {
      return refused(Status::kTooBusy, fmt::format("the request is too large: server.max_request_bytes is {}", limit));
    }
    event = request_.event;
    const std::chrono::microseconds budget(std::min(request_.time_budget_us, kMaxTimeBudgetUs));
    deadline = budget.count() > 0 ? accepted_ + budget : Clock::time_point::max();
    return true;
  }

  RunTime time() const { return {request_.label.run, request_.label.lumisection}; }

  bool choose_setup(const Catalogue& catalogue) {
    if (!preset_) return refused(Status::kInvalid, "the server offers no such preset; GetInfo lists them");
    setup = catalogue.find(*preset_, time());
    return setup || refused(Status::kNoConditions, no_conditions_message(time()));
  }

  std::optional<Reply> answer() {
    const auto* selection = static_cast<const Selection*>(setup.get());
    std::optional<Reply> reply;
    try {
      if (result.status == Status::kOk && selection != nullptr) watch_charges(*selection);
      reply = encode(selection);
      if (result.status != Status::kOk) report_failure(selection);
    } catch (const std::bad_alloc&) {
      result.status = Status::kFailed;
    }
    Metrics& metrics = dispatcher_.metrics_;
    if (selection != nullptr) metrics.event_waited(waited);
    metrics.event_answered(backend, result, reply ? reply->size : 0, Clock::now() - accepted_);
    return reply;
  }

  Reply encode(const Selection* selection) {
    const Verdict verdict = {result, selection != nullptr ? &selection->conditions : nullptr};
    try {
      return codec_->encode(request_, verdict);
    } catch (const Error& error) {
      refuse(result, Status::kTooBusy, error.what());
    } catch (const std::bad_alloc&) {
      refuse(result, Status::kFailed, "out of memory");
    }
    return codec_->encode(request_, verdict);
  }

  void watch_charges(const Selection& selection) const {
    const std::optional<std::string> warning = selection.charge_watch->check(event.fragments);
    if (!warning) return;
    log(Level::kWarning, fmt::format("with the conditions `{}` and the preset `{}`, {}", selection.conditions.name,
                                     selection.preset.name, *warning));
  }

  void report_failure(const Selection* selection) const {
    const EventLabel& label = request_.label;
    log(Level::kWarning, fmt::format("run {} lumisection {} event {}: {}: {}", label.run, label.lumisection,
                                     label.event, name(result.status), result.message));
    if (dispatcher_.saver_ && selection != nullptr && result.status != Status::kExpired) {
      dispatcher_.saver_->save(event, result, *selection, time(), label.event);
    }
  }

  Dispatcher& dispatcher_;
  const Codec* codec_ = nullptr;
  Recipient* recipient_ = nullptr;
  Clock::time_point accepted_;
  Message message_;
  Request request_;
  std::optional<std::size_t> preset_;  ///< in the catalogue; a reload leaves the presets as they are
};

Dispatcher::Dispatcher(const Backends& backends, Scheduler& scheduler, Metrics& metrics, const Settings& settings)
    : backends_(backends),
      scheduler_(scheduler),
      metrics_(metrics),
      max_request_bytes_(settings.server.max_request_bytes) {
  spare_jobs_.reserve(kSpareJobsPerThread * scheduler.threads() + 2 * scheduler.capacity());
  reload(settings);
  metrics.set_presets(catalogue_->presets());
  if (settings.server.save_failed.empty()) return;
  const auto on_outcome = [&metrics](bool saved, const std::string& detail) {
    metrics.event_saved(saved);
    log(Level::kWarning, (saved ? "saved a failed event in " : "did not save a failed event: ") + detail);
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

void Dispatcher::reload(const Settings& settings) {
  auto loaded = std::make_shared<const Catalogue>(backends_, settings, catalogue().get());
  const std::lock_guard lock(mutex_);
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
