// When a task reads COMPLETED, every byte is already in the destination, and is correct.
#include "harness/checkers/checker.h"

#include <fmt/core.h>

namespace moonquake::harness {
namespace {

class IntegrityChecker : public Checker {
 public:
  using Checker::Checker;

  void onTaskEnded(const TaskRecord& task) override {
    if (!task.missing || task.must_fail) return;
    violate(fmt::format("task {} read COMPLETED, but {}{}", task.number,
                        history().corruptionText(*task.missing), history().taskText(task)));
  }

  void onBatchStatus(const BatchStatusRecord& batch) override {
    if (batch.status != COMPLETED || !batch.failed_task) return;
    violate(fmt::format("a batch read COMPLETED, but its task {} had not{}", *batch.failed_task,
                        history().taskText(PatternTag{PatternTag::Kind::kPayload, batch.flow_pair,
                                                      *batch.failed_task})));
  }
};

}  // namespace

std::unique_ptr<Checker> makeIntegrityChecker(const RunHistory& history) {
  return std::make_unique<IntegrityChecker>(history);
}

}  // namespace moonquake::harness
