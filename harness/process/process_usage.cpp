#include "harness/process/process_usage.h"

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <sstream>
#include <string>

#include "harness/process/posix_util.h"

// This weak symbol is null unless a sanitizer, which has its own allocator, is linked in.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace moonquake::harness {
namespace {

std::size_t heapBytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return __sanitizer_get_current_allocated_bytes();
  }
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

Duration cpuTimeOf(pid_t process) {
  constexpr int kFieldsFromStateToTimes = 11;
  std::string stat;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), stat, '\0');
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < kFieldsFromStateToTimes; ++i) fields >> skipped;
  long ticks = 0;
  // They are utime, stime, cutime and cstime.
  for (long i = 0, time = 0; i < 4 && fields >> time; ++i) ticks += time;
  return Duration(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK) * ticks;
}

std::size_t privateBytesOf(pid_t process) {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::size_t shared = 0;
  std::ifstream(fmt::format("/proc/{}/statm", process)) >> mapped >> resident >> shared;
  return (resident - shared) * getpagesize();
}

}  // namespace

ProcessUsage processUsage() {
  // Listing the folder opens one descriptor itself, which is not counted.
  return {.heap_bytes = heapBytes(), .open_files = numericEntries("/proc/self/fd").size() - 1};
}

TreeUsage usageOfTree(pid_t process) {
  TreeUsage usage{cpuTimeOf(process), privateBytesOf(process)};
  for (const int thread : numericEntries(fmt::format("/proc/{}/task", process))) {
    std::ifstream children(fmt::format("/proc/{}/task/{}/children", process, thread));
    for (pid_t child = 0; children >> child;) {
      const TreeUsage below = usageOfTree(child);
      usage.cpu_time += below.cpu_time;
      usage.private_bytes += below.private_bytes;
    }
  }
  return usage;
}

std::size_t machineMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * getpagesize(); }

}  // namespace moonquake::harness
