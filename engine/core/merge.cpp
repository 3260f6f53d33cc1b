#include "engine/core/merge.h"

#include <tuple>

namespace moonquake {
namespace {

// Beyond this a longer request saves nothing, and its first task only waits for its last.
constexpr std::uint64_t kLongestMerge = 4 << 20;

/// All that a transport does with a request, apart from its range, follows from these.
auto termsOf(const Task& task) {
  const Route& route = task.route;
  return std::tie(task.request.opcode, task.request.priority, task.handle, task.deadline,
                  route.local_region, route.remote_region, route.fallbacks, route.damaged_attempts);
}

bool continues(const Task& before, const Task& after) {
  const std::uint64_t length = before.request.length;
  return after.localRange().base == before.localRange().base + length &&
         after.remoteRange().base == before.remoteRange().base + length &&
         termsOf(before) == termsOf(after);
}

}  // namespace

std::size_t mergeableRun(std::span<Task* const> tasks) {
  // The ends of local copies could come to overlap, and a file may end inside the run.
  if (tasks[0]->handle->local() || tasks[0]->transport == IOURING) return 1;
  std::size_t count = 1;
  for (std::uint64_t bytes = tasks[0]->request.length; count < tasks.size(); ++count) {
    bytes += tasks[count]->request.length;
    if (bytes > kLongestMerge || !continues(*tasks[count - 1], *tasks[count])) break;
  }
  return count;
}

}  // namespace moonquake
