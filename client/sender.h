// What is behind `Client`: the events that wait, the window, and the threads.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/farm.h"

namespace pixeltrack::client {

/// It has three threads, for the streams, the callbacks and the resolver, so that neither a slow callback nor a slow
/// lookup holds up the streams.
class Sender {
 public:
  Sender(const Client::Options& options, Resolver resolver);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender();

  void wait_for_server();
  void submit(const Client::Request& request, Client::Callback done);
  void wait();

 private:
  void run_streams();
  void run_callbacks();
  void run_resolver();
  bool in_callback() const { return std::this_thread::get_id() == callback_thread_.get_id(); }

  // These need the mutex.
  void advance();
  void requeue(Jobs jobs);
  void expire(Jobs& jobs, Clock::time_point now);
  /// Answers one of `jobs` in the place of a server.
  void give_up(Jobs& jobs, Jobs::iterator job, Status status, Client::Failure failure, const std::string& message);
  bool has_room() const;

  const Client::Options options_;
  ServerList server_list_;  ///< the resolver's thread only
  Poller poller_;

  std::mutex mutex_;
  std::condition_variable room_;         ///< for `submit`
  std::condition_variable idle_;         ///< for `wait`
  std::condition_variable tick_;         ///< for `wait_for_server`
  std::condition_variable deliverable_;  ///< for the callbacks' thread
  std::condition_variable closed_;       ///< for the resolver's thread
  Farm farm_;
  Jobs waiting_;
  Jobs suspects_;
  Jobs finished_;
  Jobs spare_;
  std::vector<std::string> notices_;
  std::size_t outstanding_ = 0;  ///< events in the window
  bool in_delivery_ = false;     ///< the callbacks' thread has an event
  /// The streams' thread will wake within `Stream::kLongestHold`. Only then may streams hold events back.
  bool wakes_soon_ = false;
  std::uint64_t last_id_ = 0;
  bool closing_ = false;

  std::thread callback_thread_;
  std::thread stream_thread_;
  std::thread resolver_thread_;
};

}  // namespace pixeltrack::client
