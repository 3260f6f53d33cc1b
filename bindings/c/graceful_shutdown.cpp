#include "bindings/c/graceful_shutdown.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "bindings/c/call_guard.h"
#include "bindings/c/engine_instance.h"

namespace moonquake::bindings {
namespace {

constexpr int kSignalExitBase = 128;

// A forked child inherits the handlers but not the thread, so these hold a PID and not a flag.
std::atomic<pid_t> installer_pid{0};
std::atomic<pid_t> signal_thread_pid{0};
std::atomic<int> received_signal{0};
sem_t signal_posted;

void stopEngines() {
  const char* const function = "enableGracefulShutdown";
  catchExceptions(function, [function] {
    for (const std::shared_ptr<EngineInstance>& instance : EngineInstance::all()) {
      if (instance->stopsWithProcess()) shutDownOrPrintError(*instance, function);
    }
    return true;
  });
}

/// The interrupted thread may hold one of an engine's locks, so another thread does the work.
void onSignal(int number) {
  if (signal_thread_pid != getpid()) std::_Exit(kSignalExitBase + number);
  if (int none = 0; !received_signal.compare_exchange_strong(none, number)) return;
  const int interrupted_errno = errno;
  sem_post(&signal_posted);
  errno = interrupted_errno;
}

void stopEnginesAndExitIfSignalled() {
  stopEngines();
  // This also runs in `exit`, which the program may call when the shutdown fails its transfers.
  if (signal_thread_pid == getpid() && received_signal != 0) {
    std::_Exit(kSignalExitBase + received_signal);
  }
}

void awaitSignal() {
  while (sem_wait(&signal_posted) != 0) {
  }
  stopEnginesAndExitIfSignalled();
}

}  // namespace

Status installShutdownHandlers() {
  if (installer_pid.exchange(getpid()) == getpid()) return {};
  received_signal = 0;
  sem_init(&signal_posted, 0, 0);
  try {
    std::thread(awaitSignal).detach();
  } catch (const std::system_error& error) {
    installer_pid = 0;
    return Status::Unavailable(error.what()).withContext("cannot start a thread");
  }
  if (signal_thread_pid.exchange(getpid()) == 0) std::atexit(stopEnginesAndExitIfSignalled);
  struct sigaction action{};
  action.sa_handler = onSignal;
  action.sa_flags = SA_RESTART;
  sigemptyset(&action.sa_mask);
  for (const int number : {SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
  return {};
}

}  // namespace moonquake::bindings
