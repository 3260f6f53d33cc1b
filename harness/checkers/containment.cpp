// No byte outside the requested range changes, and once `unregisterLocalMemory` has returned,
// nothing reads or writes that memory.
#include "harness/checkers/checker.h"
#include "harness/checkers/violated_promise.h"

#include <fmt/core.h>

namespace moonquake::harness {
namespace {

class ContainmentChecker : public Checker {
 public:
  using Checker::Checker;

  void damaged(const Damage& damage) override {
    if (blame(damage) != Promise::kContainment) return;
    const char* why = "outside the range of every task";
    if (is(damage.expected, Stamp::Kind::kPoison)) {
      why = "written after it was unregistered";
    } else if (is(damage.found, Stamp::Kind::kPoison)) {
      why = "so that memory was read";
    }
    violate(
        fmt::format("{}, {}{}", history().damageText(damage), why, history().story(damage.found)));
  }

  void ended(const Task& task) override {
    if (task.astray && task.completed()) {
      return violate(
          fmt::format("task {} completed, though it was aimed past its target's buffer{}",
                      task.number, history().story(task)));
    }
    if (task.met_no_memory && task.completed()) {
      return violate(
          fmt::format("task {} completed, though its target had unregistered that memory{}",
                      task.number, history().story(task)));
    }
    if (!task.missing || !is(task.missing->found, Stamp::Kind::kPoison)) return;
    violate(fmt::format("{}, so task {} read that memory{}", history().damageText(*task.missing),
                        task.number, history().story(task)));
  }
};

}  // namespace

std::unique_ptr<Checker> checkContainment(const History& history) {
  return std::make_unique<ContainmentChecker>(history);
}

}  // namespace moonquake::harness
