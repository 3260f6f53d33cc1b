#include "harness/run/measurement_window.h"

#include <algorithm>

#include "harness/workload/promise_time_bounds.h"

namespace moonquake::harness {
namespace {

// A live run's clock gives the nodes 25 turns in this time, and they need a few to open a segment
// or to end a task.
constexpr Duration kSlowestExchange = std::chrono::milliseconds(250);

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
      closes_(between ? history.origin() + between->high : history.healing()),
      stalls_(history, {opens_, between ? closes_ : TimePoint::max()}) {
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
    case Measure::kUnsent:
      return stats_.unsent;
    case Measure::kStall:
      return stalls_.longest().period.length().count();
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

std::uint64_t Window::measureAtAnySpeed(const Expectation& expectation, const Paths& paths) const {
  if (expectation.measure == Measure::kStall) {
    const StallMeter::Stall stall = stalls_.longest();
    const auto outage = paths.longestOutage(stall.pair, stall.period);
    // A faster machine might have been done before a short outage began.
    const bool certain =
        outage && (outage->from == stall.period.from || outage->length() > kSlowestExchange);
    return certain ? outage->length().count() : 0;
  }
  std::uint64_t count = measure(expectation);
  for (const Loss& loss : doubtful_) {
    if (loss.measure != expectation.measure) continue;
    if (expectation.reason != FailureReason::kNone && expectation.reason != loss.reason) continue;
    if (!paths.isCutOff(history_.pairOf(loss.lane), loss.period)) count -= loss.tasks;
  }
  return count;
}

reports::Stats Window::stats() const {
  reports::Stats stats = stats_;
  stats.stall_seconds = std::chrono::duration<double>(stalls_.longest().period.length()).count();
  return stats;
}

std::vector<LaneIndex> Window::silentLanes() const {
  std::vector<LaneIndex> lanes;
  for (LaneIndex lane = 0; lane < history_.lanes().size(); ++lane) {
    if (covers(lane) && !measured_lanes_.contains(lane) && hadBatchDue(lane)) lanes.push_back(lane);
  }
  return lanes;
}

Paths::Period Window::activePeriod(LaneIndex lane) const {
  const LaneSpec& spec = history_.lanes()[lane];
  return {std::max({opens_, spec.start, history_.joining(spec.pair.from)}),
          std::min(closes_, spec.stop)};
}

bool Window::hadBatchDue(LaneIndex lane) const {
  const LaneSpec& spec = history_.lanes()[lane];
  const Flow& flow = history_.scenario().flows[spec.flow];
  const Paths::Period active = activePeriod(lane);
  if (active.from >= active.to) return false;
  if (!flow.replay.empty()) {
    return std::ranges::any_of(spec.trace, [&](const TracedTask& task) {
      return active.from <= spec.start + task.at && spec.start + task.at < active.to;
    });
  }
  return !flow.interval || active.from == spec.start || active.length() >= flow.interval->high;
}

void Window::submitted(const Task& task) {
  if (covers(task.lane)) stalls_.submitted(task);
  if (!covers(task)) return;
  ++stats_.submitted;
  measured_lanes_.insert(task.lane);
}

void Window::concluded(const Task& task) {
  if (covers(task.lane)) stalls_.concluded(task);
  if (!covers(task)) return;
  if (task.completed()) {
    ++stats_.completed;
    stats_.bytes += task.length;
    carriers_.insert(task.report.transport);
    if (task.ended > closes_) return;
    ++completed_in_time_;
    bytes_in_time_[task.report.transport] += task.length;
  } else if (!task.orphaned) {
    ++stats_.failed;
    ++failed_[task.report.reason];
    // An attempt that has failed is not made again once the deadline has passed.
    const bool timed_out = task.status == TIMEOUT || task.ended >= task.deadline;
    const bool starved = history_.lag() - task.lag > task.timeout / 4;
    if (!timed_out || !starved || task.timeout >= kRecoveryTime) return;
    doubtful_.push_back({Measure::kFailed, task.report.reason, 1, task.lane,
                         Paths::Period{task.submitted, task.submitted + task.timeout}});
  }
}

void Window::blocked(LaneIndex lane, bool is_blocked) {
  if (covers(lane)) stalls_.blocked(lane, is_blocked);
}

void Window::missedBatch(LaneIndex lane) {
  if (covers(lane)) stalls_.missedBatch(lane);
}

void Window::neverSent(const Unsent& unsent) {
  if (!covers(unsent.due) || !covers(unsent.lane)) return;
  stats_.unsent += unsent.tasks;
  measured_lanes_.insert(unsent.lane);
  if (!history_.onRealClock() || unsent.blocked_for > kSlowestExchange) return;
  doubtful_.push_back({Measure::kUnsent, FailureReason::kNone, unsent.tasks, unsent.lane,
                       Paths::Period{unsent.due, unsent.due}});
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
