// The devices and queues of `checked`. New memory holds garbage, and work is put off until someone waits for it. So a
// missing copy, wait or initialisation gives a wrong result, and ASan finds memory that is freed too early.
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>

#include "backends/checked/checked.h"

namespace pixeltrack::checked {
namespace {

/// What a queue has been given and has not yet done.
class Backlog {
 public:
  /// Appends `work`, unless it is empty. Returns how many pieces of work have ever been added, which marks this point
  /// of the queue for `has_done` and `do_until`.
  std::uint64_t add(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    if (work) pending_.push_back(std::move(work));
    return done_ + pending_.size();
  }

  bool has_done(std::uint64_t count) {
    const std::lock_guard lock(mutex_);
    return done_ >= count;
  }

  void do_until(std::uint64_t count) {
    const std::lock_guard lock(mutex_);
    for (; done_ < count; ++done_) {
      pending_.front()();
      pending_.pop_front();
    }
  }

 private:
  std::mutex mutex_;
  std::deque<std::function<void()>> pending_;
  std::uint64_t done_ = 0;
};

class CheckedMarker final : public Marker {
 public:
  explicit CheckedMarker(std::shared_ptr<Backlog> backlog) : backlog_(std::move(backlog)), count_(backlog_->add({})) {}

  bool is_done() override { return backlog_->has_done(count_); }
  void wait() override { backlog_->do_until(count_); }

 private:
  std::shared_ptr<Backlog> backlog_;
  std::uint64_t count_;
};

/// Reads the host's clock when the queue's work gets that far.
class CheckedTime final : public TimedMarker {
 public:
  explicit CheckedTime(const std::shared_ptr<Backlog>& backlog) {
    if (!CheckedMarker(backlog).is_done()) backlog->add([time = time_] { *time = HostTime(); });
    reached_ = std::make_unique<CheckedMarker>(backlog);
  }

  double seconds_since(const TimedMarker& earlier) override {
    reached_->wait();
    return time_->seconds_since(*static_cast<const CheckedTime&>(earlier).time_);
  }

 private:
  std::shared_ptr<HostTime> time_ = std::make_shared<HostTime>();
  std::unique_ptr<Marker> reached_;
};

class CheckedDevice final : public Device {
 public:
  explicit CheckedDevice(const CheckSettings& settings) : settings_(settings) {}

  std::unique_ptr<Queue> make_queue() override;
  bool has_ordered_memory() const override { return true; }

  void* allocate(MemoryKind kind, std::size_t bytes) override {
    const bool pinned = kind == MemoryKind::kPinned;
    const std::lock_guard lock(mutex_);
    std::size_t in_use = bytes;
    for (const auto& [start, block] : blocks_) in_use += block.pinned ? 0 : block.bytes;
    if (!pinned && in_use > static_cast<std::size_t>(settings_.device_bytes)) return nullptr;
    auto* const memory = static_cast<char*>(std::malloc(bytes));
    if (memory == nullptr) return nullptr;
    // This garbage is large and negative if it is read as an index, and an ordinary number if it is read as a float.
    std::memset(memory, 0xC1, bytes);
    blocks_[memory] = {bytes, pinned};
    return memory;
  }

  void free(MemoryKind /*kind*/, void* memory) override {
    const std::lock_guard lock(mutex_);
    blocks_.erase(static_cast<char*>(memory));
    std::free(memory);
  }

  /// Throws unless the range lies within one of this device's blocks of that kind.
  void expect_own(const void* memory, std::size_t bytes, bool pinned) {
    const auto* const start = static_cast<const char*>(memory);
    const std::lock_guard lock(mutex_);
    auto block = blocks_.upper_bound(start);
    if (bytes == 0 || block == blocks_.begin() || (--block)->second.pinned != pinned ||
        start + bytes > block->first + block->second.bytes) {
      throw std::runtime_error(std::string("a queue was given what is not its device's ") +
                               (pinned ? "pinned memory" : "own memory"));
    }
  }

  void run(const kernels::Launch& launch) {
    const std::int64_t number = ++launches_;
    // As on a GPU, the fault shows only at a later call, and then at every one.
    if (number == settings_.fault_at_launch) poisoned_ = true;
    if (poisoned_) return;
    settings_.threads ? run_threaded(launch) : run_shuffled(launch, settings_.seed * 1000003 + number);
  }

  void expect_no_fault() const {
    if (poisoned_) throw std::runtime_error("a kernel has failed, as `checks.fault_at_launch` asked");
  }

 private:
  struct Block {
    std::size_t bytes;
    bool pinned;
  };

  const CheckSettings settings_;
  std::mutex mutex_;
  std::map<const char*, Block> blocks_;
  std::atomic<std::int64_t> launches_ = 0;
  std::atomic<bool> poisoned_ = false;
};

class CheckedQueue final : public Queue {
 public:
  explicit CheckedQueue(CheckedDevice& device) : device_(device) {}
  ~CheckedQueue() override { CheckedMarker(backlog_).wait(); }

  void copy_to_device(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes, false); }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes, true); }

  void zero(void* memory, std::size_t bytes) override {
    device_.expect_own(memory, bytes, false);
    backlog_->add([=] { std::memset(memory, 0, bytes); });
  }

  void launch(const kernels::Launch& launch) override {
    if (launch.teams() <= 0) throw std::runtime_error("a launch has no teams");
    device_.expect_own(launch.batch.constants, sizeof(kernels::Constants), false);
    device_.expect_own(launch.batch.events.data, launch.batch.events.size * sizeof(kernels::EventView), false);
    backlog_->add([&device = device_, launch] { device.run(launch); });
  }

  std::unique_ptr<Marker> mark() override { return std::make_unique<CheckedMarker>(backlog_); }
  std::unique_ptr<TimedMarker> mark_time() override { return std::make_unique<CheckedTime>(backlog_); }

  void wait() override {
    mark()->wait();
    device_.expect_no_fault();
  }

  void* allocate_in_order(std::size_t bytes) override { return device_.allocate(MemoryKind::kDevice, bytes); }
  void free_in_order(void* memory) override {
    backlog_->add([&device = device_, memory] { device.free(MemoryKind::kDevice, memory); });
  }

 private:
  void copy(void* to, const void* from, std::size_t bytes, bool to_host) {
    device_.expect_own(to, bytes, to_host);
    device_.expect_own(from, bytes, !to_host);
    backlog_->add([=] { std::memcpy(to, from, bytes); });
  }

  CheckedDevice& device_;
  std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
};

std::unique_ptr<Queue> CheckedDevice::make_queue() {
  return std::make_unique<CheckedQueue>(*this);
}

class CheckedRuntime final : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override { return {2, {"the host, with checks"}}; }
  std::unique_ptr<Device> open(int /*index*/, const Settings& settings) override {
    return std::make_unique<CheckedDevice>(settings.checks);
  }
};

}  // namespace

Runtime& runtime() {
  static CheckedRuntime instance;
  return instance;
}

}  // namespace pixeltrack::checked
