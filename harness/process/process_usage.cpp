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

}  // namespace

ProcessUsage processUsage() {
  // Listing the folder opens one descriptor itself, which is not counted.
  return {.heap_bytes = heapBytes(), .open_files = numericEntries("/proc/self/fd").size() - 1};
}

Duration cpuTimeOfTree(pid_t process) {
  Duration time = cpuTimeOf(process);
  for (const int thread : numericEntries(fmt::format("/proc/{}/task", process))) {
    std::ifstream children(fmt::format("/proc/{}/task/{}/children", process, thread));
    for (pid_t child = 0; children >> child;) time += cpuTimeOfTree(child);
  }
  return time;
}

}  // namespace moonquake::harness
