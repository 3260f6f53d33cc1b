// `openSegment` returns the peer as it is now, and a task never lands in another process or another
// registration than its handle knew.
#include "harness/checkers/blame.h"
#include "harness/checkers/checker.h"

#include <fmt/core.h>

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
    if (task.completed() && task.doomed && !task.fenced && !task.astray) {
      what = "completed, though its handle's registration was gone before it was submitted";
    } else if (readsAnotherRegistration(task)) {
      what = "read from a registration that its handle never knew";
    } else if (task.handle_current && claimsNoSuchBuffer(task.report.reason)) {
      what = "found its buffer gone, though it has stood since before the handle was opened";
    }
    if (what != nullptr)
      violate(fmt::format("task {} {}{}", task.number, what, history().story(task)));
  }
};

}  // namespace

std::unique_ptr<Checker> checkFreshness(const History& history) {
  return std::make_unique<FreshnessChecker>(history);
}

}  // namespace moonquake::harness
