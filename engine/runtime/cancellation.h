// Stopping the work on an event whose result nobody waits for any more. The work asks now and then, and gives up.
#pragma once

#include <cstdint>
#include <exception>

#include "pixeltrack/result.h"

namespace pixeltrack {

/// Tells a worker whether to give an event up.
class Cancellation {
 public:
  virtual ~Cancellation() = default;

  /// Called on the worker's thread, up to thousands of times a second. It must take no lock, and once it is true it
  /// must stay so.
  virtual bool is_due() const = 0;
};

/// Gives `result` the status of an event that was given up, which is `kExpired`.
void refuse_as_cancelled(Result& result);

class Cancelled : public std::exception {};

/// Lets loops on the host ask a `Cancellation` at the cost of a subtraction. Every loop whose time can grow faster than
/// the event's size must pass one, and so must the event between its stages.
class Checkpoints {
 public:
  /// `cancellation` is null for an event that cannot be cancelled.
  explicit Checkpoints(const Cancellation* cancellation) : cancellation_(cancellation) {}

  /// `steps` is a rough count of the work since the last call, in rounds of an inner loop of some nanoseconds. Throws
  /// `Cancelled`.
  void pass(std::int64_t steps) {
    steps_left_ -= steps;
    if (steps_left_ < 0) ask();
  }

 private:
  /// About a millisecond of work.
  static constexpr std::int64_t kStepsBetweenQuestions = 1 << 18;

  [[gnu::cold]] void ask();

  const Cancellation* cancellation_;
  std::int64_t steps_left_ = 0;
};

}  // namespace pixeltrack
