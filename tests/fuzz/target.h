// What each fuzz target supplies. entry.cpp joins it to libFuzzer.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pixeltrack/raw_file.h"

namespace pixeltrack::fuzz {

/// Takes values off the front of an input. It gives zeros once that has run out.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  std::string_view take_bytes(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  T take() {
    T value = {};
    take_bytes(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

/// What `Input::take` reads as `value`.
template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

/// Events of a few tracks each, for seeds.
std::vector<RawEvent> small_events();

/// Ends the run as a crash would, unless the condition holds.
void require(bool condition, std::string_view complaint);

class Target {
 public:
  virtual ~Target() = default;

  /// Valid inputs to start from.
  virtual std::vector<std::string> seeds() const = 0;
  virtual void run(Input input) = 0;
};

std::unique_ptr<Target> make_pipeline_target();
std::unique_ptr<Target> make_files_target();
std::unique_ptr<Target> make_requests_target();
std::unique_ptr<Target> make_shared_target();

}  // namespace pixeltrack::fuzz
