// After a terminal status the engine never touches the task's local buffer, and the task's bytes
// never land on top of anything that this engine, or its successor, later sends that peer. Once
// the target's `fencePeer` has returned, nothing of the fenced peer's lands. Nothing of a write
// that went by TCP alone lands after its deadline.
#include "harness/checkers/checker.h"
#include "harness/checkers/violated_promise.h"

#include <fmt/core.h>

namespace moonquake::harness {
namespace {

class FinalityChecker : public Checker {
 public:
  using Checker::Checker;

  void damaged(const Damage& damage) override {
    if (blame(damage) != Promise::kFinality) return;
    std::string text = history().damageText(damage);
    if (!damage.place.served) {
      text += fmt::format(", after task {} had ended and it was reused", damage.expected->number);
    } else if (is(damage.found, Stamp::Kind::kScrub)) {
      text += ", so that buffer was read after the task had ended";
    } else if (damage.expected->isReclaimed()) {
      text += ", after fencePeer had returned";
    } else if (damage.expected->isExpired()) {
      text += ", after that write's deadline had passed";
    } else {
      text += fmt::format(", after task {} had completed there", damage.expected->number);
    }
    text += history().story(damage.found);
    if (!damage.found || !damage.expected || damage.found->owner != damage.expected->owner ||
        damage.found->number != damage.expected->number) {
      text += history().story(damage.expected);
    }
    violate(text);
  }

  void ended(const Task& task) override {
    if (task.completed() && task.fenced) {
      return violate(fmt::format("task {} completed, though its handle had been fenced{}",
                                 task.number, history().story(task)));
    }
    // A late write that lands between a task's own data and its status.
    if (!task.missing || !task.missing->intruder || !task.missing->place.served) return;
    if (!isLanesOwn(*task.missing)) return;
    violate(fmt::format("{}, on top of task {}{}{}", history().damageText(*task.missing),
                        task.number, history().story(task.missing->found), history().story(task)));
  }
};

}  // namespace

std::unique_ptr<Checker> checkFinality(const History& history) {
  return std::make_unique<FinalityChecker>(history);
}

}  // namespace moonquake::harness
