#include "engine/core/task_run.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace moonquake {

TaskRun& TaskRuns::add(std::size_t first) {
  // Most submissions have one run, but some have one for each request.
  constexpr std::size_t kMaxBlockSize = 64;
  if (blocks_.empty() || blocks_.back().size() == blocks_.back().capacity()) {
    const std::size_t size =
        blocks_.empty() ? 1 : std::min(4 * blocks_.back().size(), kMaxBlockSize);
    blocks_.emplace_back().reserve(size);
  }
  TaskRun& run = blocks_.back().emplace_back();
  run.first = first;
  if (last_ != nullptr) last_->next = &run;
  return *(last_ = &run);
}

void TaskRuns::append(TaskRuns later) {
  if (later.last_ == nullptr) return;
  if (last_ == nullptr) {
    *this = std::move(later);
    return;
  }
  std::exchange(last_, later.last_)->next = later.front();
  std::ranges::move(later.blocks_, std::back_inserter(blocks_));
}

TaskRun* TaskRuns::find(std::size_t task) {
  if (last_ == nullptr || task >= last_->end()) return nullptr;
  const auto first_task = [](const std::vector<TaskRun>& block) { return block.front().first; };
  std::vector<TaskRun>& block = *std::prev(std::ranges::upper_bound(blocks_, task, {}, first_task));
  TaskRun& run = *std::prev(std::ranges::upper_bound(block, task, {}, &TaskRun::first));
  return task < run.end() ? &run : &std::prev(split_off_.upper_bound(task))->second;
}

TaskRun& TaskRuns::splitOff(TaskRun& run, std::size_t count) {
  TaskRun& rest = split_off_.try_emplace(run.first + count, run).first->second;
  if (last_ == &run) last_ = &rest;
  rest.first += count;
  rest.requests = run.requests.subspan(count);
  rest.finished_bytes = rest.status.transferred_bytes = 0;
  run.requests = run.requests.first(count);
  // Only the shorter part is added up, so that many splits of one run stay cheap.
  const auto [shorter, longer] =
      count < rest.size() ? std::pair(&run, &rest) : std::pair(&rest, &run);
  shorter->bytes = 0;
  for (const Request& request : shorter->requests) shorter->bytes += request.length;
  longer->bytes -= shorter->bytes;
  run.next = &rest;
  if (run.call != nullptr) run.next_of_call = &rest;
  return rest;
}

}  // namespace moonquake
