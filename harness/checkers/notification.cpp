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

  void notified(const Notice& notice) override {
    if (!notice.lane) {
      return violate(history().name(notice.node) + " received a notification that nobody sent it");
    }
    if (wasReceived(*notice.lane, notice.batch)) {
      violate(describe(*notice.lane, notice.batch) + " arrived a second time");
    }
    if (notice.early_for) {
      violate(fmt::format(
          "{} arrived without the data of task {}{}", describe(*notice.lane, notice.batch),
          *notice.early_for,
          history().story(Stamp{Stamp::Kind::kPayload, *notice.lane, *notice.early_for})));
    }
    std::vector<bool>& received = received_[*notice.lane];
    if (received.size() <= notice.batch) received.resize(notice.batch + 1);
    received[notice.batch] = true;
  }

  void batchRead(const BatchReading& batch) override {
    if (batch.status != COMPLETED || !batch.target_heard) return;
    if (wasReceived(batch.lane, batch.number)) return;
    violate(describe(batch.lane, batch.number) + " was not queued when the batch read COMPLETED");
  }

 private:
  bool wasReceived(LaneIndex lane, std::uint64_t batch) const {
    return batch < received_[lane].size() && received_[lane][batch];
  }

  std::string describe(LaneIndex lane, std::uint64_t batch) const {
    return fmt::format("the notification of batch {} of {}", batch, history().laneText(lane));
  }

  std::vector<std::vector<bool>> received_{history().lanes().size()};
};

}  // namespace

std::unique_ptr<Checker> checkNotification(const History& history) {
  return std::make_unique<NotificationChecker>(history);
}

}  // namespace moonquake::harness
