// What a Python `Reconstructor` owns: back ends with their threads, and each preset that it has been asked for. Nothing
// here touches Python, so all of it can run without the GIL.
#pragma once

#include <unistd.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/catalogue/catalogue.h"
#include "engine/runtime/scheduler.h"

namespace pixeltrack::python {

class Engine {
 public:
  /// Opens the back ends. Throws `Error`.
  explicit Engine(const Settings& settings);

  const Backends& backends() const { return backends_; }
  Scheduler& scheduler() { return scheduler_; }

  /// True in a process that has been forked from the engine's. It has none of the engine's threads.
  bool is_forked() const { return getpid() != process_; }
  /// Throws `Error` there.
  void refuse_if_forked() const;

  /// Any thread may leave a warning, for Python to issue.
  void warn(const std::string& warning);
  std::vector<std::string> take_warnings();

 private:
  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::vector<std::string> warnings_;
  Backends backends_;
  Scheduler scheduler_;
};

/// An engine, and one preset that is ready on it with every set of conditions.
class PresetOnEngine {
 public:
  /// `offered` has the conditions and lists the presets. `chosen` takes the place of the preset called `name`. Throws
  /// `Error`.
  PresetOnEngine(std::shared_ptr<Engine> engine, const Settings& offered, const std::string& name,
                 const ReconstructionSettings& chosen);

  Engine& engine() const { return *engine_; }
  const Catalogue& catalogue() const { return catalogue_; }
  /// Null if no set of conditions covers that time.
  std::shared_ptr<const NamedSetup> find(RunTime time) const { return catalogue_.find(preset_, time); }
  std::string why_not_found(RunTime time) const { return catalogue_.why_not_found(preset_, time); }

 private:
  std::shared_ptr<Engine> engine_;  ///< first, since the back ends must outlive the catalogue
  Catalogue catalogue_;
  std::size_t preset_;
};

/// Makes an object that a forked process leaves alone: to destroy it there would wait for threads that do not exist.
template <class Object, class... Arguments>
std::shared_ptr<Object> make_for_this_process(Arguments&&... arguments) {
  return {new Object(std::forward<Arguments>(arguments)...), [process = getpid()](Object* object) {
            if (getpid() == process) delete object;
          }};
}

}  // namespace pixeltrack::python
