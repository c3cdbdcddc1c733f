#include "client/local/event_loop.h"

#include <deque>
#include <exception>
#include <mutex>

namespace pixeltrack {
namespace {

class EventLoop {
 public:
  EventLoop(Scheduler& scheduler, std::span<const Event> events, const LoopPlan& plan, const ResultSink& sink)
      : scheduler_(scheduler), events_(events), plan_(plan), sink_(sink) {}

  std::uint64_t run() {
    std::deque<Stream> streams;
    for (int i = 0; i < plan_.in_flight; ++i) streams.emplace_back(*this);
    for (Stream& stream : streams) advance(stream);
    scheduler_.wait();
    if (error_) std::rethrow_exception(error_);
    return started_;
  }

 private:
  /// A job that is submitted again with the next event each time that it finishes. There are `in_flight` of them.
  struct Stream : Job {
    explicit Stream(EventLoop& owner) : loop(owner) {}
    void finish() override { loop.advance(*this); }

    EventLoop& loop;
    std::uint64_t number = 0;
    Clock::time_point submitted;
  };

  void advance(Stream& stream) {
    for (bool is_ready = false; !is_ready;) {
      const std::lock_guard lock(mutex_);
      const auto now = Job::Clock::now();
      try {
        if (stream.number > 0 && plan_.latencies != nullptr) {
          plan_.latencies->push_back(std::chrono::duration<double>(now - stream.submitted).count());
        }
        if (stream.number > 0 && !error_) sink_(stream.number, stream);
      } catch (...) {
        error_ = std::current_exception();
      }
      if (error_ || started_ == plan_.events || (now - start_ >= plan_.duration && may_stop())) return;
      const std::size_t index = started_ % events_.size();
      is_ready = !plan_.prepare || plan_.prepare(index, stream);
      stream.event = events_[index];
      stream.event.beam_spot = plan_.beam_spot;
      stream.event.products = plan_.products;
      stream.event.products.long_tracks = true;  // every output of the program reads hits by `Result::hits_of`
      stream.number = ++started_;
      stream.submitted = Job::Clock::now();
    }
    scheduler_.submit(stream);
  }

  bool may_stop() const {
    const std::uint64_t multiple = plan_.stop_at_multiple_of;
    return multiple == 0 || (started_ >= static_cast<std::uint64_t>(plan_.in_flight) && started_ % multiple == 0);
  }

  Scheduler& scheduler_;
  std::span<const Event> events_;
  const LoopPlan& plan_;
  const ResultSink& sink_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();

  std::mutex mutex_;
  std::uint64_t started_ = 0;
  std::exception_ptr error_;
};

}  // namespace

std::uint64_t run_event_loop(Scheduler& scheduler, std::span<const Event> events, const LoopPlan& plan,
                             const ResultSink& sink) {
  return EventLoop(scheduler, events, plan, sink).run();
}

}  // namespace pixeltrack
