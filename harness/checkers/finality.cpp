// After a terminal status the engine never touches the task's local buffer, and the task's bytes
// never overwrite anything that this engine, or its next incarnation, later sends to that peer.
// Once the target's `fencePeer` has returned, no write of the fenced peer lands. No part of a write
// that used only TCP or a shared ring lands after its deadline.
#include "harness/checkers/checker.h"
#include "harness/checkers/stray_writes.h"
#include "harness/checkers/violated_promise.h"

#include <fmt/core.h>

namespace moonquake::harness {
namespace {

class FinalityChecker : public Checker {
 public:
  using Checker::Checker;

  void onCorruption(const Corruption& corruption) override {
    if (violatedPromise(corruption) != Promise::kFinality) return;
    if (!corruption.location.on_target && stray_writes_.mayHaveDamaged(corruption.location.node))
      return;
    std::string text = history().corruptionText(corruption);
    if (!corruption.location.on_target) {
      text +=
          fmt::format(", after task {} had ended and it was reused", corruption.expected->number);
    } else if (hasKind(corruption.found, PatternTag::Kind::kScrub)) {
      text += ", so that buffer was read after the task had ended";
    } else if (corruption.expected->isReclaimed()) {
      text += ", after fencePeer had returned";
    } else if (corruption.expected->isExpired()) {
      text += ", after that write's deadline had passed";
    } else {
      text += fmt::format(", after task {} had completed there", corruption.expected->number);
    }
    text += history().taskText(corruption.found);
    if (!corruption.found || !corruption.expected ||
        corruption.found->owner != corruption.expected->owner ||
        corruption.found->number != corruption.expected->number) {
      text += history().taskText(corruption.expected);
    }
    violate(text);
  }

  void onTaskSubmitted(const TaskRecord& task) override { stray_writes_.onTaskSubmitted(task); }

  void onTaskEnded(const TaskRecord& task) override {
    stray_writes_.onTaskEnded(task);
    if (task.completed() && task.fenced) {
      return violate(fmt::format("task {} completed, though its handle had been fenced{}",
                                 task.number, history().taskText(task)));
    }
    // This catches a late write that lands after a task's own data and before its status is read.
    if (!task.missing || !task.missing->written_since_submit || !task.missing->location.on_target)
      return;
    if (!isFromOwnFlowPair(*task.missing)) return;
    violate(fmt::format("{}, on top of task {}{}{}", history().corruptionText(*task.missing),
                        task.number, history().taskText(task.missing->found),
                        history().taskText(task)));
  }

 private:
  StrayWrites stray_writes_{history()};
};

}  // namespace

std::unique_ptr<Checker> makeFinalityChecker(const RunHistory& history) {
  return std::make_unique<FinalityChecker>(history);
}

}  // namespace moonquake::harness
