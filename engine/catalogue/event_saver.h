// Keeps events that failed or were slow, so that `pixeltrack-standalone --replay FOLDER` can reconstruct them again.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "engine/catalogue/catalogue.h"

namespace pixeltrack {

/// Writes on a thread of its own. An event's folder appears whole or not at all.
class EventSaver {
 public:
  struct Options {
    std::filesystem::path folder;  ///< is made when it is first needed
    /// The cap on all that is in the folder, whoever put it there. Nothing is deleted to make room.
    std::int64_t max_bytes = 0;
    /// Called once for each `save`, on the caller's thread or the saver's, with the event's folder or with why it was
    /// dropped. It must not throw.
    std::function<void(bool saved, const std::string& detail)> on_outcome = nullptr;
  };

  /// Events are dropped while this much waits to be written.
  static constexpr std::size_t kMostWaitingEvents = 64;
  static constexpr std::size_t kMostWaitingBytes = 64 << 20;

  /// `settings` are those that the back ends were made with. Trouble with the folder is never thrown.
  EventSaver(Options options, const Settings& settings);
  /// Writes what is waiting.
  ~EventSaver();

  /// Copies what it needs, and touches no file. Any thread may call it.
  void save(const Event& event, const Result& result, const NamedSetup& setup, RunTime time,
            std::uint64_t event_number) noexcept;

 private:
  struct Waiting;

  void write_until_stopped();
  std::filesystem::path write(const Waiting& event);
  bool has_room(std::int64_t bytes);

  const Options options_;
  Settings settings_;  ///< what all events have in common

  // For the saver's thread alone.
  std::int64_t bytes_on_disk_ = 0;
  std::chrono::steady_clock::time_point next_count_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::unique_ptr<Waiting>> waiting_;
  std::size_t waiting_bytes_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace pixeltrack
