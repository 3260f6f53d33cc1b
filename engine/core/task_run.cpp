#include "engine/core/task_run.h"

#include <iterator>

namespace moonquake {

TaskRun& TaskRuns::add(std::size_t first) {
  TaskRun* const last = runs_.empty() ? nullptr : &runs_.rbegin()->second;
  TaskRun& run = runs_.try_emplace(runs_.end(), first)->second;
  run.first = first;
  if (last != nullptr) last->next = &run;
  return run;
}

void TaskRuns::append(TaskRuns later) {
  if (runs_.empty()) return runs_.swap(later.runs_);
  runs_.rbegin()->second.next = later.front();
  runs_.merge(later.runs_);
}

TaskRun* TaskRuns::find(std::size_t task) {
  const auto after = runs_.upper_bound(task);
  if (after == runs_.begin()) return nullptr;
  TaskRun& run = std::prev(after)->second;
  return task < run.end() ? &run : nullptr;
}

TaskRun& TaskRuns::splitOff(TaskRun& run, std::size_t count) {
  TaskRun& rest = runs_.try_emplace(run.first + count, run).first->second;
  rest.first += count;
  rest.requests = run.requests.subspan(count);
  rest.finished_bytes = rest.status.transferred_bytes = 0;
  run.requests = run.requests.first(count);
  run.bytes = 0;
  for (const Request& request : run.requests) run.bytes += request.length;
  rest.bytes -= run.bytes;
  run.next = &rest;
  if (run.call != nullptr) run.next_of_call = &rest;
  return rest;
}

}  // namespace moonquake
