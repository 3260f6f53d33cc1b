// A status call made more than `kDeadlineGrace` after a task's deadline returns a terminal status,
// and a terminal status never changes. Every call into the engine returns.
#include "engine/util/text/quantity.h"
#include "harness/checkers/checker.h"
#include "harness/workload/promise_time_bounds.h"
#include "harness/workload/verbs_teardown_faults.h"

#include <fmt/core.h>

#include <algorithm>

namespace moonquake::harness {
namespace {

class TerminationChecker : public Checker {
 public:
  using Checker::Checker;

  void onTaskPolled(const TaskRecord& task, TransferStatusEnum seen) override {
    if (task.state == TaskRecord::State::kStatusRead && seen != task.status) {
      violate(fmt::format("task {} read {}, after it had read {}{}", task.number, toString(seen),
                          toString(task.status), history().taskText(task)));
    } else if (!isTerminal(seen) && overdue(task.flow_pair, task.deadline)) {
      violate(fmt::format("task {} read {}, though its deadline was at {}{}", task.number,
                          toString(seen), history().timeText(task.deadline),
                          history().taskText(task)));
    }
  }

  void onBatchStatus(const BatchStatusRecord& batch) override {
    if (isTerminal(batch.status) || !overdue(batch.flow_pair, batch.deadline)) return;
    violate(
        fmt::format("batch {} of {} read {}, though its tasks had ended and its deadline was at {}",
                    batch.number, history().flowPairText(batch.flow_pair), toString(batch.status),
                    history().timeText(batch.deadline)));
  }

  void onCallHung(NodeIndex node, std::string_view call, Duration waited) override {
    violate(fmt::format("{}'s call of {} had not returned after {} with no fault in force",
                        history().name(node), call, text::formatDuration(waited)));
  }

 private:
  bool overdue(FlowPairIndex flow_pair, TimePoint deadline) const {
    const TimePoint now = history().now();
    if (now - deadline <= kDeadlineGrace) return false;

    // Time in which the source was frozen does not count. Fault intervals are sorted by their
    // start, and may overlap.
    Duration running{};
    TimePoint thawed = deadline;
    for (const FaultInterval& interval : history().faultIntervals()) {
      if (interval.node != history().pairOf(flow_pair).from || interval.end <= thawed) continue;
      // Nor does time in which a QP cannot be stopped, since a terminal status would then violate
      // `finality`.
      const bool stuck =
          failsCall(interval, "destroy_qp") &&
          VerbsTeardownFaults(history(), interval.node, interval.begin).mayKeepQpsRunning();
      if (interval.impact.kind != FaultImpact::Kind::kFreeze && !stuck) continue;
      running += std::max(interval.begin - thawed, Duration(0));
      thawed = std::min(interval.end, now);
    }
    // A task that is on a QP also waits for the calls that stop that QP.
    const VerbsTeardownFaults faults(history(), history().pairOf(flow_pair).from, deadline);
    const Duration grace =
        history().scenario().long_delays ? kDelayedDeadlineGrace : kDeadlineGrace;
    return running + (now - thawed) > grace + faults.qpStopTime();
  }
};

}  // namespace

std::unique_ptr<Checker> makeTerminationChecker(const RunHistory& history) {
  return std::make_unique<TerminationChecker>(history);
}

}  // namespace moonquake::harness
