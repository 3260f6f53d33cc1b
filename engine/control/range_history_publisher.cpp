#include "engine/control/range_history_publisher.h"

#include <string>
#include <utility>

#include "engine/util/await.h"

namespace moonquake {

FootprintService::FootprintService(const Runtime& runtime, Reception& reception)
    : env_(runtime.env), network_(runtime.network), reception_(reception) {
  reception.serve<WatchFootprint>(
      lifetime_, [this](Visitor& visitor, const WatchFootprint&, WatchFootprint::Reply& reply) {
        if (watchers_.size() > 2 * reception_.visitorCount()) dropClosedSessions();
        watchers_.insert(visitor.token());
        const Lock lock(mutex_);
        watched_ = true;
        reply.ranges = footprint_.ranges();
        return Status();
      });
}

void FootprintService::add(const Range& range) {
  {
    const Lock lock(mutex_);
    if (!footprint_.add(range) || !watched_) return;
    if (unsent_.empty()) network_.post(lifetime_.guard([this] { sendGrowth(); }));
    unsent_.add(range);
  }
  if (!env_.mayBlock()) return;
  await(env_, [this](const auto& done) { network_.post([done] { done(Status()); }); });
}

void FootprintService::sendGrowth() {
  dropClosedSessions();
  FootprintGrew notice;
  {
    const Lock lock(mutex_);
    notice.ranges = std::exchange(unsent_, {}).ranges();
    watched_ = !watchers_.empty();
  }
  const std::string frame = encodeFrame(FootprintGrew::kType, 0, notice);
  for (const std::uint64_t token : watchers_) {
    if (Visitor* visitor = reception_.findByToken(token)) visitor->send(frame);
  }
}

void FootprintService::dropClosedSessions() {
  std::erase_if(watchers_,
                [this](std::uint64_t token) { return reception_.findByToken(token) == nullptr; });
}

}  // namespace moonquake
