// When a task reads COMPLETED, every byte is already in the destination, and right.
#include "harness/checkers/checker.h"

#include <fmt/core.h>

namespace moonquake::harness {
namespace {

class IntegrityChecker : public Checker {
 public:
  using Checker::Checker;

  void ended(const Task& task) override {
    if (!task.missing || task.doomed) return;
    violate(fmt::format("task {} read COMPLETED, but {}{}", task.number,
                        history().damageText(*task.missing), history().story(task)));
  }

  void batchRead(const BatchReading& batch) override {
    if (batch.status != COMPLETED || !batch.failed_task) return;
    violate(
        fmt::format("a batch read COMPLETED, but its task {} had not{}", *batch.failed_task,
                    history().story(Stamp{Stamp::Kind::kPayload, batch.lane, *batch.failed_task})));
  }
};

}  // namespace

std::unique_ptr<Checker> checkIntegrity(const History& history) {
  return std::make_unique<IntegrityChecker>(history);
}

}  // namespace moonquake::harness
