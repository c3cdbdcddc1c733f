#include "engine/system/interruption.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <utility>

namespace pixeltrack {
namespace {

// A signal handler may do little more than post a semaphore, so a thread waits on the semaphore and does the work.
sem_t interrupted;
std::atomic<int> interrupting_signal = 0;

void note_interruption(int number) {
  interrupting_signal = number;
  sem_post(&interrupted);
}

}  // namespace

OnInterruption::OnInterruption(std::function<void(const std::string&)> tidy_up) {
  caught_.reserve(3);
  sem_init(&interrupted, 0, 0);
  thread_ = std::thread([tidy_up = std::move(tidy_up)] {
    while (sem_wait(&interrupted) != 0) {
    }
    const int number = interrupting_signal;
    if (number == 0) return;  // the destructor has posted, not a signal
    tidy_up(std::string("interrupted by SIG") + sigabbrev_np(number));
    std::signal(number, SIG_DFL);
    std::raise(number);
    _exit(128 + number);  // a container's first process survives its own signal
  });
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before = {};
    sigaction(number, nullptr, &before);
    if (before.sa_handler == SIG_IGN) continue;
    caught_.push_back(number);
    std::signal(number, note_interruption);
  }
}

OnInterruption::~OnInterruption() {
  for (const int number : caught_) std::signal(number, SIG_DFL);
  sem_post(&interrupted);
  thread_.join();
  sem_destroy(&interrupted);
}

}  // namespace pixeltrack
