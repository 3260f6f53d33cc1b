#include "harness/lockstep/runtime/monitor.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/calls/system_v_calls.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

constexpr Nanos kLookInterval = 10 * kMillisecond;
constexpr Nanos kSampleInterval = 100 * kMicrosecond;

/// Returns the thread's state as ps shows it, or 'X' if it is gone.
char realStateOf(const Thread& thread) {
  Text path;
  path << "/proc/" << thread.process->real_id << "/task/" << thread.real_id << "/stat";
  const long fd = raw(SYS_open, path.data(), O_RDONLY);
  std::array<char, 128> text{};
  const long size = raw(SYS_read, fd, text.data(), text.size());
  raw(SYS_close, fd);
  if (fd == -ENOENT || fd == -ESRCH || size == -ESRCH) return 'X';
  const std::size_t name_end = std::string_view(text.data(), text.size()).rfind(')');
  return name_end < text.size() - 2 ? text[name_end + 2] : '?';
}

/// Returns whether the thread is busy, and has been asked for a sample.
bool inspectStalledThread(std::uint64_t entries) {
  Machine& m = machine();
  Thread& thread = *m.current;
  Process& process = *thread.process;
  const char state = realStateOf(thread);
  if (m.runtime_entries != entries || m.current != &thread) return false;
  if (state == 'R' && !thread.in_runtime)
    return raw(SYS_tgkill, process.real_id, thread.real_id, SIGSYS) == 0;
  // A thread that executes a program takes the id of the process.
  const bool changed_id = process.executing && thread.real_id != process.real_id;
  if ((state != 'X' && state != 'Z') || changed_id || &process == m.root) return false;
  if (process.executing)
    unsupported(
        (Text() << "the program " << process.name.view() << ", which ended before it joined")
            .view());
  endProcess(process, {CLD_KILLED, process.id, SIGKILL});
  unpark(chooseNext());
  return false;
}

void removeTree(long parent, const char* name) {
  const long folder = raw(SYS_openat, parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  alignas(dirent64) std::array<char, 1024> entries{};
  for (long size = 0; (size = raw(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(entries.data() + at);
      const std::string_view child = entry.d_name;
      if (child != "." && child != ".." && raw(SYS_unlinkat, folder, entry.d_name, 0) == -EISDIR)
        removeTree(folder, entry.d_name);
      at += entry.d_reclen;
    }
  }
  raw(SYS_close, folder);
  raw(SYS_unlinkat, parent, name, AT_REMOVEDIR);
}

void runMonitor(void* /*stack*/) {
  Machine& m = machine();
  const SignalSet all = ~SignalSet{0};
  raw(SYS_rt_sigprocmask, SIG_SETMASK, &all, nullptr, sizeof all);
  raw(SYS_close_range, STDERR_FILENO + 1, kSharedMemoryFd - 1, 0);
  raw(SYS_close_range, kReservedFdsEnd, UINT_MAX, 0);
  Nanos pause = kLookInterval;
  std::uint64_t sampled_entries = 0;
  while (m.ended == 0 && raw(SYS_getppid) == m.root->real_id) {
    const std::uint64_t entries = m.runtime_entries;
    const timespec interval{0, pause};
    raw(SYS_futex, &m.ended, FUTEX_WAIT, 0, &interval);
    // The samples of one computation grow rarer, so that they cannot starve it.
    const bool sampled =
        m.ended == 0 && m.runtime_entries == entries && inspectStalledThread(entries);
    if (!sampled) {
      pause = m.has_silent_spinner ? kSampleInterval : kLookInterval;
    } else {
      pause = std::exchange(sampled_entries, entries) == entries
                  ? std::min(pause + pause / 8, kLookInterval)
                  : kSampleInterval;
    }
  }
  m.ended = 1;
  // The turn ended with the first process, or is about to, so the table no longer changes.
  for (const auto& [id, process] : m.processes) {
    if (!process->exited && process != m.root && process->real_id > 0)
      raw(SYS_kill, process->real_id, SIGKILL);
  }
  removeTree(AT_FDCWD, m.overlay.data());
  removeSegments();
  raw(SYS_exit, 0);
}

}  // namespace

// It has no exit signal, so that no wait for children sees it, and a debugger leaves it alone.
long startMonitor(std::span<std::byte> stack) {
  const long pid =
      lockstepClone(CLONE_VM | CLONE_UNTRACED, stack.data() + stack.size(), nullptr, runMonitor);
  // It must survive a SIGKILL to the caller's whole process group.
  if (pid > 0) raw(SYS_setpgid, pid, pid);
  return pid;
}

void stopMonitor(long pid) {
  machine().ended = 1;
  raw(SYS_futex, &machine().ended, FUTEX_WAKE, 1);
  while (raw(SYS_wait4, pid, nullptr, __WALL, nullptr) == -EINTR) {
  }
}

}  // namespace moonquake::lockstep
