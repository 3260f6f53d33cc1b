// A notification arrives at most once, and only after its data. If its batch read COMPLETED, the
// peer has queued it.
#include "harness/checkers/checker.h"

#include <fmt/core.h>

#include <vector>

namespace moonquake::harness {
namespace {

class NotificationChecker : public Checker {
 public:
  using Checker::Checker;

  void onNotification(const NotificationRecord& notification) override {
    if (!notification.flow_pair) {
      return violate(history().name(notification.node) +
                     " received a notification that nobody sent it");
    }
    if (wasReceived(*notification.flow_pair, notification.batch)) {
      violate(describe(*notification.flow_pair, notification.batch) + " arrived a second time");
    }
    if (notification.task_missing_data) {
      violate(fmt::format(
          "{} arrived without the data of task {}{}",
          describe(*notification.flow_pair, notification.batch), *notification.task_missing_data,
          history().taskText(PatternTag{PatternTag::Kind::kPayload, *notification.flow_pair,
                                        *notification.task_missing_data})));
    }
    std::vector<bool>& received = received_[*notification.flow_pair];
    if (received.size() <= notification.batch) received.resize(notification.batch + 1);
    received[notification.batch] = true;
  }

  void onBatchStatus(const BatchStatusRecord& batch) override {
    if (batch.status != COMPLETED || !batch.target_drained) return;
    if (wasReceived(batch.flow_pair, batch.number)) return;
    violate(describe(batch.flow_pair, batch.number) +
            " was not queued when the batch read COMPLETED");
  }

 private:
  bool wasReceived(FlowPairIndex flow_pair, std::uint64_t batch) const {
    return batch < received_[flow_pair].size() && received_[flow_pair][batch];
  }

  std::string describe(FlowPairIndex flow_pair, std::uint64_t batch) const {
    return fmt::format("the notification of batch {} of {}", batch,
                       history().flowPairText(flow_pair));
  }

  std::vector<std::vector<bool>> received_{history().flowPairs().size()};
};

}  // namespace

std::unique_ptr<Checker> makeNotificationChecker(const RunHistory& history) {
  return std::make_unique<NotificationChecker>(history);
}

}  // namespace moonquake::harness
