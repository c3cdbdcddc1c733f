// The dispatcher decodes a request, chooses its conditions and preset, submits it to the scheduler, and encodes the
// reply. It knows nothing of gRPC.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/catalogue/catalogue.h"
#include "engine/catalogue/event_saver.h"
#include "engine/runtime/scheduler.h"
#include "engine/system/file_stamps.h"
#include "server/codec.h"
#include "server/metrics.h"

namespace pixeltrack {

inline constexpr const char* kNoSuchPreset =
    "the server offers no such preset. `pixeltrack-client info` lists those that it has; for more, start it with "
    "--preset or --config all-presets";

/// What comes back from the dispatcher for an event.
struct Delivery {
  std::optional<Reply> reply;    ///< there is none if the recipient has gone, or if memory ran out
  std::size_t room_bytes = 0;    ///< what `Recipient::wait_for_room` granted
  bool another_follows = false;  ///< the same thread is about to deliver another event to this recipient
};

/// Whoever waits for replies.
class Recipient {
 public:
  virtual ~Recipient() = default;

  /// The events of a recipient that has gone get no further work. This must take no lock.
  virtual bool has_gone() const = 0;

  /// Called on a worker's thread before a result is made into a reply. Returns false if the recipient goes meanwhile.
  virtual bool wait_for_room(std::size_t bytes) = 0;

  /// Called once for each request, on any thread, perhaps before `submit` returns. The dispatcher has let go of the
  /// request's message by then. This may call `submit`.
  virtual void deliver(Delivery delivery) = 0;
};

/// Any thread may call any method.
class Dispatcher {
 public:
  /// Loads the conditions of `settings`, or throws `Error`. All but `settings` must outlive it.
  Dispatcher(const Backends& backends, Scheduler& scheduler, Metrics& metrics, const Settings& settings);
  /// Waits for the events that it holds.
  ~Dispatcher();

  /// Answers whatever `message` holds. The queue has no bound of its own.
  void submit(Message message, const Codec& codec, Recipient& recipient);
  /// How much of `message` it would keep until the reply: nothing of an oversized one, which is answered at once.
  std::size_t held_bytes(const Message& message) const;

  /// Loads the conditions and presets of `settings` for all later events, or throws `Error` and changes nothing. It
  /// also throws if a file changes during the load: a file of any set, or one of `stamps`, which has the settings' own
  /// files.
  void reload(const Settings& settings, FileStamps stamps = {});
  std::shared_ptr<const Catalogue> catalogue() const;

 private:
  class EventJob;

  std::unique_ptr<EventJob> take_job();
  void keep_job(std::unique_ptr<EventJob> job);

  const Backends& backends_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  std::size_t max_request_bytes_;
  std::int64_t max_reply_bytes_;
  std::chrono::duration<float> slow_event_time_;
  std::optional<EventSaver> saver_;

  mutable std::mutex mutex_;
  std::shared_ptr<const Catalogue> catalogue_;
  std::vector<std::unique_ptr<EventJob>> spare_jobs_;  ///< with their buffers; its capacity is the most that are kept
};

}  // namespace pixeltrack
