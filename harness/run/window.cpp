#include "harness/run/window.h"

#include <algorithm>

#include "harness/workload/stated_times.h"

namespace moonquake::harness {
namespace {

template <typename Key>
std::uint64_t sum(const std::map<Key, std::uint64_t>& counts, Key wanted, Key any) {
  std::uint64_t total = 0;
  for (const auto& [key, count] : counts) {
    if (wanted == any || key == wanted) total += count;
  }
  return total;
}

}  // namespace

Window::Window(const History& history, std::optional<std::size_t> flow,
               std::optional<DurationRange> between)
    : history_(history),
      flow_(flow),
      opens_(between ? history.origin() + between->low : TimePoint()),
      closes_(between ? history.origin() + between->high : history.healing()) {
  if (!flow) return;
  for (const NodePair pair : history.scenario().flows[*flow].pairs) {
    pairs_.emplace(pair.from, pair.to);
    nodes_.insert({pair.from, pair.to});
  }
}

std::uint64_t Window::measure(const Expectation& expectation) const {
  switch (expectation.measure) {
    case Measure::kSubmitted:
      return stats_.submitted;
    case Measure::kCompleted:
      return completed_in_time_;
    case Measure::kBytes:
      return sum(bytes_in_time_, expectation.transport, UNSPEC);
    case Measure::kFailed:
      return sum(failed_, expectation.reason, FailureReason::kNone);
    case Measure::kStall:
      return stall_.count();
    case Measure::kFailovers:
      return stats_.failovers;
    case Measure::kConnects:
      return connects_;
    case Measure::kQps:
      return qps_;
    case Measure::kFds:
      return descriptors_;
    case Measure::kMemoryGrowth:
      return memory_growth_.most();
    case Measure::kFdGrowth:
      return descriptor_growth_.most();
    case Measure::kQpGrowth:
      return qp_growth_.most();
  }
  return 0;
}

bool Window::everCompleted(const Expectation& expectation) const {
  return expectation.transport == UNSPEC ? stats_.completed > 0
                                         : carriers_.contains(expectation.transport);
}

std::uint64_t Window::hastyTimeouts(const Expectation& expectation) const {
  return sum(hasty_, expectation.reason, FailureReason::kNone);
}

bool Window::covers(const Task& task) const {
  return covers(task.submitted) && (!flow_ || history_.lanes()[task.lane].flow == *flow_);
}

Window::Wait& Window::waitOf(const Task& task) {
  const NodePair pair = history_.pairOf(task.lane);
  return waits_[{pair.from, pair.to}];
}

void Window::submitted(const Task& task) {
  if (!covers(task)) return;
  ++stats_.submitted;
  if (Wait& wait = waitOf(task); wait.outstanding++ == 0) wait.since = task.submitted;
}

void Window::ended(const Task& task) {
  if (!covers(task)) return;
  Wait& wait = waitOf(task);
  --wait.outstanding;
  stall_ = std::max(stall_, task.ended - wait.since);
  stats_.stall_seconds = std::chrono::duration<double>(stall_).count();

  if (task.completed()) {
    wait.since = task.ended;
    ++stats_.completed;
    stats_.bytes += task.length;
    carriers_.insert(task.report.transport);
    if (task.ended > closes_) return;
    ++completed_in_time_;
    bytes_in_time_[task.report.transport] += task.length;
  } else if (!task.orphaned) {
    ++stats_.failed;
    ++failed_[task.report.reason];
    const bool hasty = task.timeout < kRecoveryTime;
    // An attempt that has failed is not made again once the deadline has passed.
    if (hasty && (task.status == TIMEOUT || task.ended >= task.deadline))
      ++hasty_[task.report.reason];
  }
}

void Window::emitted(const EngineEvent& event) {
  if (!covers(history_.now())) return;
  if (flow_ && !(event.peer && pairs_.contains({event.node, *event.peer}))) return;
  if (event.type == EventType::kFailover) ++stats_.failovers;
  if (event.type == EventType::kConnectStarted && event.transport == RDMA) ++connects_;
}

void Window::counted(NodeIndex node, const Holdings& holdings) {
  if (flow_ && !nodes_.contains(node)) return;
  const TimePoint now = history_.now();
  memory_growth_.count(node, now, holdings.heap_bytes);
  descriptor_growth_.count(node, now, std::max(holdings.descriptors(), holdings.open_files));
  qp_growth_.count(node, now, holdings.qps);
  if (now != closes_) return;
  qps_ = std::max(qps_, holdings.qps);
  descriptors_ = std::max(descriptors_, holdings.descriptors());
}

}  // namespace moonquake::harness
