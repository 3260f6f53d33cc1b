// A task completes if its peer is running, its handle is current, its failover budget allows, and
// one data path and the control channel work for the stated time before its deadline. After faults
// end, new tasks complete.
#include "harness/checkers/checker.h"
#include "harness/checkers/path_availability.h"
#include "harness/workload/promise_time_bounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace moonquake::harness {
namespace {

class RecoveryChecker : public Checker {
 public:
  explicit RecoveryChecker(const History& history) : Checker(history), paths_(history) {}

  void submitted(const Task& task) override {
    if (task.probe && !recovered(task.lane)) last_probes_[task.lane] = task;
  }

  // A failure is judged at the end, when it is known what the paths did until its deadline.
  void ended(const Task& task) override {
    submitted(task);
    if (!task.completed() && task.handle_current && !task.recalled) suspects_.push_back(task);
  }

  void settled() override {
    for (const Task& task : suspects_) {
      const auto path = pathThatWorked(task);
      if (!path) continue;
      const bool explained = task.report.reason != FailureReason::kNone;
      return violate(fmt::format("task {} failed, though its peer ran, its handle was current, and "
                                 "{} and the control channel worked in time: {}{}",
                                 task.number, toString(*path),
                                 explained ? toString(task.report) : task.report.detail,
                                 history().story(task)),
                     task.ended);
    }
    for (LaneIndex lane = 0; lane < last_probes_.size(); ++lane) {
      if (recovered(lane) || paths_.transports(history().pairOf(lane)).empty()) continue;
      const auto& probe = last_probes_[lane];
      return violate(fmt::format("{} had completed no new task since all faults ended at {}{}",
                                 history().laneText(lane), history().timeText(history().healing()),
                                 probe ? history().story(*probe)
                                       : "\nit could not open the segment or register a buffer"));
    }
  }

 private:
  bool recovered(LaneIndex lane) const {
    return last_probes_[lane] && last_probes_[lane]->completed();
  }

  // Where the promise can be read in two ways, this takes the one that asks less of the engine.
  std::optional<TransportType> pathThatWorked(const Task& task) const {
    const TimePoint needed_from = task.deadline - kRecoveryTime - queueing_;
    const bool timed_out = task.status == TIMEOUT || task.ended >= task.deadline;
    if (timed_out && needed_from < task.submitted) return std::nullopt;

    const NodePair pair = history().pairOf(task.lane);
    const auto transports = paths_.transports(pair);
    const std::uint64_t budget = paths_.tuning(pair.from).max_failovers;
    const Paths::Period its_life{task.submitted - kRecoveryTime, task.ended};
    const auto untouched = [&](TransportType type) { return paths_.works(pair, type, its_life); };

    // A path that no fault touched needs only enough budget to get there.
    if (budget + 1 >= transports.size() || std::ranges::all_of(transports, untouched)) {
      const auto path = std::ranges::find_if(transports, untouched);
      if (path != transports.end()) return *path;
    }
    // Otherwise the task had to wait for one, which it can if it has only met silence.
    if (std::cmp_greater_equal(task.report.failovers, budget) || paths_.refuses(pair, its_life)) {
      return std::nullopt;
    }
    for (const TransportType type : transports) {
      if (paths_.works(pair, type, {needed_from, task.deadline})) return type;
    }
    return std::nullopt;
  }

  Paths paths_;
  Duration queueing_ = queueingTime(history().scenario());
  std::vector<Task> suspects_;
  std::vector<std::optional<Task>> last_probes_{history().lanes().size()};
};

}  // namespace

std::unique_ptr<Checker> checkRecovery(const History& history) {
  return std::make_unique<RecoveryChecker>(history);
}

}  // namespace moonquake::harness
