// Runs real processes and threads one at a time, in virtual time, on a schedule that a seed
// decides. docs/internals/lockstep.md describes how.
#pragma once

#include <moonquake/types.h>
#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::lockstep {

/// To find races, the strategy delays threads, by at most this much at once.
inline constexpr Duration kMaxDelay = std::chrono::milliseconds(2);

/// Returns why this machine or this build cannot run in lockstep, or "".
std::string whyUnavailable();

/// Where a session stops, once, until a debugger has attached. Stopping does not change the run.
struct StopPoint {
  /// It stops at the first call or lock from this time on, which counts from `setStopOrigin`.
  /// Without a time, it stops at the first crash, or before stacks are first printed.
  std::optional<Duration> time{};
  /// It receives the list of processes, and the command that attaches.
  int fd = 2;
};

struct Options {
  std::uint64_t seed = 1;
  /// Delays are longer than kMaxDelay, and may take most of the time. That finds far more races,
  /// but how long anything takes then means little.
  bool long_delays = false;
  /// The path of libmoonquake_lockstep.so, which is preloaded into each program that is executed.
  std::string preload{};
  /// If it is a descriptor, it receives a line for each call that feeds the hash.
  int trace_fd = -1;
  /// Prints the calling thread's stack on standard error. It is called as a signal handler is.
  void (*print_stack)() = nullptr;
  /// Reaching this virtual time ends the session as a deadlock does.
  std::optional<Duration> time_limit{};
  std::optional<StopPoint> stop{};
  /// Descriptors 0 to 2 look like pipes, so that a program does the same whatever they are.
  bool disguises_standard_streams = false;
};

struct Outcome {
  /// It covers which thread made which call, at what time and with what error.
  std::uint64_t hash = 0;
  std::uint64_t calls = 0;
  std::uint64_t context_switches = 0;
  Duration elapsed{};
  /// What the programs did that the scheduler does not control, such as "the system call bpf".
  std::vector<std::string> unsupported{};
  /// No thread could ever have run again. All stacks were printed, and the other processes killed.
  bool deadlocked = false;
  /// The same was done, because the time limit had come.
  bool timed_out = false;
  /// The StopPoint was reached.
  bool stopped = false;
  /// The errno of a write to the trace that failed, or 0.
  int trace_error = 0;
};

/// While it exists, the calling thread and all the threads and processes that it starts are in
/// lockstep. The caller must have no other thread. Descriptors that were open before stay real.
class Session {
 public:
  /// Throws std::runtime_error if `whyUnavailable` has a reason, or if the kernel refuses a call.
  explicit Session(const Options& options);
  /// Kills the processes that are left. The caller must have joined its own threads, and closed the
  /// pipes, sockets and timers that it opened meanwhile.
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  Outcome outcome() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Outside a session, all that follows does nothing.

bool active();

/// Derives the calling thread's random streams, and those of the threads that it goes on to start,
/// from the session's seed and `stream` alone.
void reseed(std::uint64_t stream);

/// Keeps what the parent has passed to `atexit` and `setenv` from changing the heaps of the threads
/// that a forked process goes on to start. Call it before the first of them.
void normalizeInheritedTables();

/// Has each thread of the process print its stack. They never run again.
void printStacks(pid_t process);

/// Gives the calling process a name, for the list that a stop prints.
void nameProcess(std::string_view name);
/// Has the time of the session's StopPoint count from `from_now` on.
void setStopOrigin(Duration from_now = {});

/// Redirects the calls of every loaded object to the scheduler's versions of `pthread_mutex_lock`
/// and the like. A session does so as it starts; call it again after `dlopen`.
void redirectImports();

/// While it exists, the calling thread keeps its turn, and its calls take no time and do not feed
/// the hash. It is for logging, which must not change a run. The thread must not block meanwhile.
class Unobserved {
 public:
  Unobserved();
  ~Unobserved();
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
};

}  // namespace moonquake::lockstep
