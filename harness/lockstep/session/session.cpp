#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstdlib>
#include <optional>
#include <stdexcept>

#include "engine/util/text/errno_text.h"
#include "harness/lockstep/calls/debugger_stop.h"
#include "harness/lockstep/calls/dispatch_control.h"
#include "harness/lockstep/calls/path_calls.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/files/standard_streams.h"
#include "harness/lockstep/lockstep.h"
#include "harness/lockstep/runtime/attach.h"
#include "harness/lockstep/runtime/monitor.h"
#include "harness/lockstep/runtime/process_history.h"
#include "harness/lockstep/runtime/replacements.h"
#include "harness/lockstep/runtime/runtime_scope.h"
#include "harness/lockstep/scheduler/strategy.h"
#include "harness/lockstep/session/exclusive_cpu.h"
#include "harness/lockstep/session/host_overlay.h"
#include "harness/process/file_io.h"
#include "harness/process/imported_symbols.h"

// This weak symbol is null unless ThreadSanitizer's runtime is linked in. GCC's and Clang's define
// it, and the entry points in tsan/ do not.
extern "C" [[gnu::weak]] void __tsan_on_report(const void* report);

namespace moonquake::lockstep {
namespace {

constexpr std::size_t kMonitorStackBytes = 256 << 10;

FileDescriptor moveToReservedFd(const FileDescriptor& fd, ReservedFd number) {
  FileDescriptor moved(fcntl(fd.fd(), F_DUPFD, int{number}));
  if (moved.fd() != number) {
    throw std::runtime_error("lockstep needs the descriptors " + std::to_string(kSharedMemoryFd) +
                             " to " + std::to_string(kReservedFdsEnd - 1) +
                             " to be free and within ulimit -n");
  }
  return moved;
}

// The main arena has the history of all that this process did before. So it must not make mappings,
// which would move the others, and no other thread may share it.
void separateMallocArenas() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_ARENA_MAX, 1 << 16);
  mallopt(M_TOP_PAD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

void copySignalState(Process& process) {
  for (int signal = 1; signal < NSIG; ++signal)
    raw(SYS_rt_sigaction, signal, nullptr, &process.actions[signal], sizeof(SignalSet));
  raw(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &currentThread().blocked_signals, sizeof(SignalSet));
}

void restoreSignalState(const Process& process) {
  raw(SYS_rt_sigprocmask, SIG_SETMASK, &currentThread().blocked_signals, nullptr,
      sizeof(SignalSet));
  for (int signal = 1; signal < NSIG; ++signal)
    raw(SYS_rt_sigaction, signal, &process.actions[signal], nullptr, sizeof(SignalSet));
}

}  // namespace

/// Its destructor undoes as much as was done, so it also serves a constructor that throws.
struct Session::Impl {
  ~Impl() {
    if (local_state.active) {
      currentThread().in_runtime = true;
      killOtherProcesses();
    }
    if (monitor > 0) stopMonitor(monitor);
    if (local_state.active) {
      stopTrapping();
      restoreSignalState(*machine().root);
      for (const auto& [id, process] : machine().processes) {
        if (process->parent == machine().root) raw(SYS_wait4, process->real_id, nullptr, __WALL);
      }
    }
    local_state = {};
    if (mapped) munmap(reinterpret_cast<void*>(kSharedAddress), kSharedBytes);
    if (temporary_folder) {
      setenv("TMPDIR", temporary_folder->c_str(), 1);
    } else {
      unsetenv("TMPDIR");
    }
  }

  std::optional<std::string> temporary_folder;
  ExclusiveCpu cpu;
  std::vector<FileDescriptor> reserved;
  bool mapped = false;
  std::unique_ptr<std::byte[]> monitor_stack{new std::byte[kMonitorStackBytes]};
  long monitor = 0;
};

std::string whyUnavailable() {
  if (local_state.active) return "this process is already in lockstep";
  if (__tsan_on_report != nullptr) return "lockstep cannot run under ThreadSanitizer's runtime";
  if (raw(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF) != 0)
    return "lockstep needs Syscall User Dispatch, which came with Linux 5.11";
  return "";
}

Session::Session(const Options& options) {
  if (const std::string why = whyUnavailable(); !why.empty()) throw std::runtime_error(why);
  impl_ = std::make_unique<Impl>();
  if (const char* folder = std::getenv("TMPDIR")) impl_->temporary_folder = folder;
  const auto reserve = [this](int fd, ReservedFd number) {
    impl_->reserved.push_back(moveToReservedFd(harness::checkFd(fd, "a descriptor"), number));
  };
  reserve(memfd_create("moonquake-lockstep", 0), kSharedMemoryFd);
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
  reserve(ends[0], kPassedFdsIn);
  reserve(ends[1], kPassedFdsOut);
  if (options.trace_fd >= 0) reserve(dup(options.trace_fd), kTraceFd);
  if (options.stop) reserve(dup(options.stop->fd), kStopFd);
  for (int fd = 0; options.disguises_standard_streams && fd <= STDERR_FILENO; ++fd)
    reserve(dup(fd), static_cast<ReservedFd>(kStandardInputFd + fd));
  if (ftruncate(kSharedMemoryFd, kSharedBytes) != 0) harness::throwErrno("cannot size a memfd");
  if (const long error = mapSharedMemory())
    throw std::runtime_error("cannot map lockstep's memory: " +
                             errorText(static_cast<int>(-error)));
  impl_->mapped = true;

  Machine& m =
      *new (&machine()) Machine{.seed = options.seed,
                                .strategy = drawStrategy(options.seed, options.long_delays),
                                .traces = options.trace_fd >= 0};
  m.preload << options.preload;
  m.overlay << createHostOverlay();
  m.root = &addProcess();
  m.root->real_id = m.current->real_id = getpid();
  m.root->name << "moonquake";
  copySignalState(*m.root);
  if (options.disguises_standard_streams) disguiseStandardStreams();
  if (options.time_limit) arm(m.time_limit, options.time_limit->count());
  if (const auto& stop = options.stop) {
    m.stop.wanted = true;
    m.stop.at_failure = !stop->time;
    if (stop->time) m.stop.time = stop->time->count();
    allowDebugger();
  }
  impl_->monitor = startMonitor({impl_->monitor_stack.get(), kMonitorStackBytes});
  if (impl_->monitor < 0)
    throw std::runtime_error("cannot start a process: " +
                             errorText(static_cast<int>(-impl_->monitor)));

  setenv("TMPDIR", std::string(kTemporaryFolder).c_str(), 1);
  separateMallocArenas();
  if (const std::string_view refused = attachProcess(options.print_stack); !refused.empty())
    throw std::runtime_error("lockstep has to " + std::string(refused) + ", which is refused here");
  redirectImports();
}

Session::~Session() = default;

Outcome Session::outcome() const {
  const Machine& m = machine();
  Outcome outcome{m.hash,       m.calls,     m.context_switches, Duration(m.now), {},
                  m.deadlocked, m.timed_out, m.stop.reached,     m.trace_error};
  for (const Text<>& note : m.unsupported) outcome.unsupported.emplace_back(note.view());
  return outcome;
}

bool active() { return local_state.active; }

void reseed(std::uint64_t stream) {
  if (active()) seedThread(currentThread(), Random(machine().seed).next() ^ stream);
}

void printStacks(pid_t id) {
  if (!active()) return;
  withinRuntime([id] {
    if (Process* process = findProcess(id)) printStacksOf(*process);
  });
}

void nameProcess(std::string_view name) {
  if (active()) (currentProcess().name = {}) << name;
}

void setStopOrigin(Duration from_now) {
  if (active()) machine().stop.origin = machine().now + from_now.count();
}

void redirectImports() {
  if (!active()) return;
  const Unobserved unobserved;
  harness::forEachImport({}, [](const harness::ImportedSymbol& import) {
    // The C library's own calls of `realloc` include that of `setenv`.
    if (import.defined_locally && std::string_view(import.symbol) != "realloc") return;
    void* replacement = replacementOf(import.symbol);
    if (replacement == nullptr) replacement = historyReplacementOf(import.symbol);
    if (replacement != nullptr) import.redirect(replacement);
  });
}

Unobserved::Unobserved() {
  if (active()) ++currentThread().unobserved_depth;
}

Unobserved::~Unobserved() {
  if (active()) --currentThread().unobserved_depth;
}

}  // namespace moonquake::lockstep
