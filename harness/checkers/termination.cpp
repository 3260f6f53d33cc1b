// A status call made after a task's deadline and the grace gives a terminal status, and a terminal
// status never changes. Each call of a library returns.
#include "engine/util/text/quantity.h"
#include "harness/checkers/checker.h"
#include "harness/workload/driver_faults.h"
#include "harness/workload/promise_time_bounds.h"

#include <fmt/core.h>

#include <algorithm>

namespace moonquake::harness {
namespace {

class TerminationChecker : public Checker {
 public:
  using Checker::Checker;

  void polled(const Task& task, TransferStatusEnum seen) override {
    if (task.fate == Task::Fate::kRead && seen != task.status) {
      violate(fmt::format("task {} read {}, after it had read {}{}", task.number, toString(seen),
                          toString(task.status), history().story(task)));
    } else if (!isTerminal(seen) && overdue(task.lane, task.deadline)) {
      violate(fmt::format("task {} read {}, though its deadline was at {}{}", task.number,
                          toString(seen), history().timeText(task.deadline),
                          history().story(task)));
    }
  }

  void batchRead(const BatchReading& batch) override {
    if (isTerminal(batch.status) || !overdue(batch.lane, batch.deadline)) return;
    violate(
        fmt::format("batch {} of {} read {}, though its tasks had ended and its deadline was at {}",
                    batch.number, history().laneText(batch.lane), toString(batch.status),
                    history().timeText(batch.deadline)));
  }

  void hung(NodeIndex node, std::string_view call, Duration waited) override {
    violate(fmt::format("{}'s call of {} had not returned after {} with no fault in force",
                        history().name(node), call, text::formatDuration(waited)));
  }

 private:
  bool overdue(LaneIndex lane, TimePoint deadline) const {
    const TimePoint now = history().now();
    if (now - deadline <= kGrace) return false;

    // Spells are in the order of their beginnings, and may overlap.
    Duration running{};
    TimePoint thawed = deadline;
    for (const Spell& spell : history().spells()) {
      if (spell.node != history().pairOf(lane).from || spell.end <= thawed) continue;
      // While a QP cannot be stopped, a terminal status would break `finality`.
      const bool stuck = failsCall(spell, "destroy_qp") &&
                         DriverFaults(history(), spell.node, spell.begin).keepQpsRunning();
      if (spell.harm.kind != Harm::Kind::kFreeze && !stuck) continue;
      running += std::max(spell.begin - thawed, Duration(0));
      thawed = std::min(spell.end, now);
    }
    return running + (now - thawed) > kGrace;
  }
};

}  // namespace

std::unique_ptr<Checker> checkTermination(const History& history) {
  return std::make_unique<TerminationChecker>(history);
}

}  // namespace moonquake::harness
