// The state that a session's processes share: what a kernel would know of their threads, signals,
// descriptors and timers. Only the thread whose turn it is may touch it, except for the atomics.
#pragma once

#include <ucontext.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdint>
#include <optional>

#include "engine/util/random.h"
#include "harness/lockstep/scheduler/shadow_memory.h"
#include "harness/lockstep/scheduler/shared_heap.h"
#include "harness/lockstep/scheduler/text.h"

namespace moonquake::lockstep {

struct File;
struct Network;
struct PosixTimer;
struct Process;
struct Watch;

/// Virtual nanoseconds. A point in time counts from the start of the session.
using Nanos = std::int64_t;
inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;
inline constexpr Nanos kNever = INT64_MAX;

/// Virtual process and thread ids start here, above any that Linux gives out.
inline constexpr int kFirstId = 5'000'001;

/// The IPv4 address of a host's eth0, in the host's byte order. A session starts on 198.19.0.2.
using HostAddress = std::uint32_t;
inline constexpr HostAddress kFirstHost = 0xc6130002;

/// Bit N - 1 stands for signal N.
using SignalSet = std::uint64_t;
constexpr SignalSet signalBit(int signal) { return SignalSet{1} << (signal - 1); }

struct Timer {
  /// The owner is a Thread, a File that is a timerfd, a Process, a File that is a socket, a
  /// PosixTimer, or none.
  enum class Kind : std::uint8_t { kTimeout, kTimerFd, kAlarm, kTcp, kPosix, kTimeLimit };

  Kind kind;
  void* owner = nullptr;
  std::optional<SharedMultimap<Nanos, Timer*>::iterator> entry{};

  Nanos deadline() const { return entry ? (*entry)->first : kNever; }
};

/// A trapped system call.
struct Call {
  long number = 0;
  std::array<long, 6> args{};
  ucontext_t* context = nullptr;  ///< It is null if the call was patched, and not trapped.
  /// The call takes time, is a switch point, and feeds the hash.
  bool observed = false;
};

enum class WaitReason : std::uint8_t {
  kNone,
  kSleep,
  kFutex,
  kFile,
  kChild,
  kSignal,
  kSpinning,     ///< The thread was polling, and is passed over until something happens.
  kDescheduled,  ///< The strategy delays the thread, or it waits for vfork. No signal ends this.
};

enum class WaitResult : std::uint8_t { kWoken, kTimedOut, kInterrupted };

struct SignalSender {
  int code = 0;
  int pid = 0;
  int status = 0;
  long value = 0;  ///< What sigqueue or a timer sends along. It takes the place of `status`.
};

struct PendingSignals {
  SignalSet set = 0;
  std::array<SignalSender, NSIG> senders{};
};

struct Thread {
  /// The thread waits on this futex while it is 1. So the kernel can pass the turn on behalf of a
  /// thread that exits, by clearing it as that thread's tid address.
  std::atomic<std::uint32_t> parked{1};
  int id = 0;
  int real_id = 0;
  Process* process = nullptr;
  int* tid_address = nullptr;

  /// The thread is running the scheduler's code, and not the program's.
  bool in_runtime = true;
  int unobserved_depth = 0;
  /// It is initialising a static, where locks and accesses are no switch points.
  int initializer_depth = 0;
  Call* call = nullptr;

  WaitReason waiting = WaitReason::kNone;
  WaitResult wait_result = WaitResult::kWoken;
  Timer timeout{Timer::Kind::kTimeout, this};
  SharedVector<Watch*> watches{};
  struct {
    const void* address = nullptr;
    std::uint32_t bitset = 0;
    bool shared = false;
  } futex{};
  int locks_held = 0;
  /// Another thread has come to wait for one of those.
  bool blocks_another = false;
  /// The last few that it has released since it last waited of its own accord, the latest first.
  std::array<const void*, 4> released_locks{};
  /// It is about to take one of those again.
  bool relocks = false;
  /// The thread is inside pthread_mutex_lock or _unlock.
  bool in_mutex_call = false;

  SignalSet blocked_signals = 0;
  SignalSet awaited_signals = 0;
  /// The mask to return to, once the signal that ended a ppoll or the like has been delivered.
  std::optional<SignalSet> saved_mask{};
  PendingSignals pending{};
  bool in_crash_handler = false;
  void* fault_stack = nullptr;
  Thread* stack_requester = nullptr;
  bool suspended = false;

  Random schedule_random{0};
  Random program_random{0};
  std::uint64_t children_started = 0;
  std::int64_t priority = 0;
  Nanos runnable_since = 0;
  /// It has run instrumented code since its last lock or call.
  bool made_access = false;

  /// The weight of the thread's polls since it last achieved something or was passed over.
  int idle_polls = 0;
  Nanos idle_since = 0;
  Nanos backoff = 0;
  /// It may have changed memory that a spinning thread is watching.
  bool made_progress = false;
  /// What its instrumented code has done since the clock last moved.
  struct {
    Nanos time = 0;
    std::uint32_t weight = 0;
    bool wrote = false;
  } recent_accesses{};
};

struct SignalAction {
  void* handler = nullptr;
  unsigned long flags = 0;
  void* restorer = nullptr;
  SignalSet mask = 0;
};

struct SwitchSite {
  std::uint32_t visits = 0;
  bool delays = false;
};

/// How likely it is that another thread's access conflicts with one, and that no lock orders them.
enum class Exposure : std::uint8_t {
  kNone,
  kOneThread,  ///< Memory that only one thread has touched so far may be about to be shared.
  kSlight,     ///< The word is shared, but only for reading, or the thread holds a lock.
  kFull,
};

/// A place where instrumented code accesses memory.
struct AccessSite {
  /// They count from when `exposure` last rose.
  std::uint32_t visits = 0;
  /// The most that any access from here has had.
  Exposure exposure = Exposure::kNone;
  bool delays = false;
};

struct Process {
  int id = 0;
  int real_id = 0;
  int group = 0;
  HostAddress host = kFirstHost;
  Text<64> name{};            ///< It is for messages.
  Process* parent = nullptr;  ///< It is null if the parent is outside the session.
  SharedVector<Thread*> threads{};
  bool exited = false;
  bool stopped = false;
  /// The last stop or continuation, until a wait has reported it. Its code is 0 if there is none.
  SignalSender unreported_change{};
  bool subreaper = false;
  int exit_signal = SIGCHLD;
  int parent_death_signal = 0;
  Thread* vfork_parent = nullptr;
  /// It has called execve, and the new program has yet to join the session.
  bool executing = false;
  /// Its program was loaded in lockstep, so it has no heap at a random address.
  bool refuses_brk = false;
  /// It shares its parent's memory in order to inspect that with ptrace, as LeakSanitizer's does.
  bool traces_parent = false;

  std::array<SignalAction, NSIG> actions{};
  PendingSignals pending{};
  std::atomic<SignalSet> signals_from_outside{0};
  /// A handler of a crash signal has run, and will have printed that thread's stack.
  bool handled_crash = false;
  Timer alarm{Timer::Kind::kAlarm, this};
  Nanos alarm_interval = 0;
  SharedVector<PosixTimer*> posix_timers{};  ///< By id. A deleted one is null.

  /// The emulated file of each descriptor. A real one has none.
  SharedVector<File*> files{};
  /// Forks and execs since the first process, which decides where its mappings go.
  int generation = 0;
  SharedMap<std::uintptr_t, std::uintptr_t> mappings{};  ///< From each start to its end.
  AddressTable<SwitchSite> sites{};
  AddressTable<AccessSite> access_sites{};
  ShadowMemory shadow_memory{};
  SharedVector<Thread*> spinners{};
};

struct DelayBudget {
  Nanos left = 0;
  Nanos updated = 0;
};

struct LongDelays {
  Nanos longest = 0;
  double thread_chance = 0;  ///< That a thread is delayed at all.
};

/// What the seed has chosen for this session's schedule.
struct StrategyParameters {
  double preemption_rate = 0;
  double delay_site_chance = 0;
  /// Scales those two for memory accesses, which have far more sites than locks and calls.
  double access_share = 0;
  DelayBudget delay_budget{};
  DelayBudget access_delay_budget{};
  std::optional<LongDelays> long_delays{};  ///< They take the place of the budgets.
  std::int64_t lowest_priority = 0;
};

struct SystemVSegment {
  int real_id = 0;
  int key = 0;
  std::size_t size = 0;
  int creator = 0;
  bool removed = false;
};

/// The session's own descriptors, which have the same numbers in every process.
enum ReservedFd : int {
  kSharedMemoryFd = 1016,
  kPassedFdsIn,
  kPassedFdsOut,
  kTraceFd,
  kStopFd,
  kStandardInputFd,
  kStandardOutputFd,
  kStandardErrorFd,
  kReservedFdsEnd,
};
constexpr bool isReserved(long fd) { return fd >= kSharedMemoryFd && fd < kReservedFdsEnd; }

/// Where the session waits for a debugger.
struct DebuggerStop {
  bool wanted = false;
  bool at_failure = false;
  bool reached = false;
  Nanos time = kNever;
  Nanos origin = kNever;  ///< `time` counts from this.
  /// The session waits while this is set. The debugger clears it.
  std::atomic<int> holding{0};
};

struct Machine {
  SharedHeap heap{(sizeof(Machine) + 4095) / 4096 * 4096};
  std::uint64_t seed = 0;
  Nanos now = 0;
  Thread* current = nullptr;
  Process* root = nullptr;
  int next_id = kFirstId;
  SharedMap<int, Process*> processes{};  ///< By id, until they are reaped.
  /// It leaves out the current thread.
  SharedVector<Thread*> runnable{};
  SharedVector<Thread*> futex_waiters{};
  SharedMultimap<Nanos, Timer*> timers{};
  StrategyParameters strategy{};
  Network* network = nullptr;
  std::uint64_t files_created = 0;
  /// The real id of a process that ended in the last turn, and that the kernel may not be done
  /// with.
  int dying_process = 0;
  SharedVector<SystemVSegment> segments{};  ///< By id.

  /// The monitor reads this, to see whether the current thread is getting anywhere.
  std::atomic<std::uint64_t> runtime_entries{0};
  std::atomic<bool> has_signals_from_outside{false};
  std::atomic<SignalSet> signals_from_terminal{0};
  std::atomic<bool> has_silent_spinner{false};
  /// The run no longer repeats, so a thread that makes no call may lose its turn anywhere.
  bool preempts_anywhere = false;
  std::atomic<std::uint32_t> ended{0};

  bool traces = false;
  int trace_error = 0;
  std::uint64_t hash = 0;
  std::uint64_t calls = 0;
  std::uint64_t context_switches = 0;
  SharedVector<Text<>> unsupported{};
  bool deadlocked = false;
  Timer time_limit{Timer::Kind::kTimeLimit};
  bool timed_out = false;
  DebuggerStop stop{};

  Text<PATH_MAX> preload{};
  /// The folder that stands in for the host's /sys, /dev/shm and the like.
  Text<PATH_MAX> overlay{};
};

inline Machine& machine() { return *reinterpret_cast<Machine*>(kSharedAddress); }
inline Thread& currentThread() { return *machine().current; }
inline Process& currentProcess() { return *machine().current->process; }

/// What each process keeps for itself.
struct LocalState {
  bool active = false;
  int process_id = 0;
  std::atomic<SignalSet>* signals_from_outside = nullptr;
  void (*print_stack)() = nullptr;
};
inline constinit LocalState local_state;

}  // namespace moonquake::lockstep
