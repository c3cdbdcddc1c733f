// The unary calls that wait for a place. Their connections take turns, and the calls of one connection keep their
// order.
#pragma once

#include <algorithm>
#include <deque>
#include <list>
#include <unordered_map>

#include "server/grpc/listener.h"

namespace pixeltrack {

/// It keeps `Peer::waiting_calls` up to date. For one thread at a time.
template <class Call>
class WaitingCalls {
 public:
  int size() const { return size_; }

  void add(Call& call) {
    std::deque<Call*>& line = lines_[&call.peer()];
    if (line.empty()) turns_.push_back(&call.peer());
    line.push_back(&call);
    ++call.peer().waiting_calls;
    ++size_;
  }

  /// `call` must be waiting.
  void remove(Call& call) {
    Peer* const peer = &call.peer();
    std::deque<Call*>& line = lines_.at(peer);
    line.erase(std::ranges::find(line, &call));
    --peer->waiting_calls;
    --size_;
    if (!line.empty()) return;
    lines_.erase(peer);
    turns_.erase(std::ranges::find(turns_, peer));
  }

  /// Takes out the first call of the next connection for which `has_a_place(peer)` is true, or returns null.
  template <class HasAPlace>
  Call* take_next(HasAPlace has_a_place) {
    const auto turn = std::ranges::find_if(turns_, [&](const Peer* peer) { return has_a_place(*peer); });
    if (turn == turns_.end()) return nullptr;
    Call* const call = lines_.at(*turn).front();
    if (lines_.at(*turn).size() > 1) turns_.splice(turns_.end(), turns_, turn);
    remove(*call);
    return call;
  }

 private:
  std::unordered_map<Peer*, std::deque<Call*>> lines_;  ///< none is empty
  std::list<Peer*> turns_;                              ///< the keys of `lines_`, the next to be served first
  int size_ = 0;
};

}  // namespace pixeltrack
