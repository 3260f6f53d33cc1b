// `openSegment` returns the peer as it is now, and a task never lands in another process or another
// registration than its handle knew.
#include "harness/checkers/checker.h"
#include "harness/checkers/path_availability.h"
#include "harness/checkers/violated_promise.h"
#include "harness/workload/promise_time_bounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace moonquake::harness {
namespace {

bool readsAnotherRegistration(const Task& task) {
  return task.op == Request::READ && task.missing && task.missing->intruder &&
         is(task.missing->found, Stamp::Kind::kBlank);
}

bool claimsNoSuchBuffer(FailureReason reason) {
  return reason == FailureReason::kStale || reason == FailureReason::kOutOfRange;
}

class FreshnessChecker : public Checker {
 public:
  using Checker::Checker;

  void opened(const Opening& opening) override {
    if (!opening.registered || *opening.registered == opening.shows_buffer) return;
    const NodePair pair = history().pairOf(opening.lane);
    violate(fmt::format("{}'s openSegment of {}, called at {}, {}", history().name(pair.from),
                        history().name(pair.to), history().timeText(opening.called),
                        opening.shows_buffer ? "showed a buffer that was gone by then"
                                             : "left out a buffer that was registered by then"));
  }

  void damaged(const Damage& damage) override {
    if (blame(damage) != Promise::kFreshness) return;
    violate(fmt::format("{}, in a registration that the task's handle never knew{}",
                        history().damageText(damage), history().story(damage.found)));
  }

  void ended(const Task& task) override {
    const char* what = nullptr;
    if (task.completed() && task.doomed && !task.fenced && !task.astray && !task.met_no_memory) {
      what = "completed, though its handle's registration was gone before it was submitted";
    } else if (readsAnotherRegistration(task)) {
      what = "read from a registration that its handle never knew";
    } else if (task.handle_current && claimsNoSuchBuffer(task.report.reason)) {
      what = "found its buffer gone, though it has stood since before the handle was opened";
    } else if (failsOnlyOnNewMemory(task)) {
      what =
          "failed on a segment that was opened after its peer had registered anew; tasks had "
          "completed before that, so openSegment kept its old description";
    }
    if (task.completed()) served_by_[task.lane] = std::max(served_by_[task.lane], task.generation);
    if (what != nullptr)
      violate(fmt::format("task {} {}{}", task.number, what, history().story(task)));
  }

  void started(NodeIndex node) override {
    for (LaneIndex lane = 0; lane < served_by_.size(); ++lane) {
      if (history().pairOf(lane).from == node) served_by_[lane] = 0;
    }
  }

 private:
  // A library gives no reason for a failure, so the others must be ruled out.
  bool failsOnlyOnNewMemory(const Task& task) const {
    const NodePair pair = history().pairOf(task.lane);
    if (!paths_.tuning(pair.from).library || task.completed()) return false;
    if (!task.handle_current || task.recalled || task.ended >= task.deadline) return false;
    const std::uint64_t served_by = served_by_[task.lane];
    return served_by != 0 && served_by < task.generation &&
           std::ranges::all_of(
               paths_.transports(pair),
               [&](TransportType type) {
                 return paths_.works(pair, type, {task.submitted - kRecoveryTime, task.ended});
               });
  }

  Paths paths_{history()};
  /// By lane: the latest registration against which this life of its initiator completed a task.
  std::vector<std::uint64_t> served_by_ = std::vector<std::uint64_t>(history().lanes().size());
};

}  // namespace

std::unique_ptr<Checker> checkFreshness(const History& history) {
  return std::make_unique<FreshnessChecker>(history);
}

}  // namespace moonquake::harness
