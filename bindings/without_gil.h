#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace pixeltrack::python {

/// Lets other Python threads run while it lives. Unlike nanobind's guard, it is safe in a daemon thread.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // The interpreter is ending, and stops this thread by unwinding its stack. That would release Python objects
      // without the GIL, so the thread sleeps until the process ends, as Python 3.14 itself has it do.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace pixeltrack::python
