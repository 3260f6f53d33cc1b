#include "engine/control/range_history_publisher.h"

#include <string>
#include <utility>

#include "engine/util/await.h"

namespace moonquake {

RangeHistoryPublisher::RangeHistoryPublisher(const EngineRuntime& runtime, ControlServer& server)
    : env_(runtime.env), network_(runtime.network), server_(server) {
  server.serve<WatchRangeHistoryRequest>(
      lifetime_, [this](ServerSession& session, const WatchRangeHistoryRequest&,
                        WatchRangeHistoryRequest::Reply& reply) {
        if (watchers_.size() > 2 * server_.sessionCount()) dropClosedSessions();
        watchers_.insert(session.token());
        const MutexLock lock(mutex_);
        watched_ = true;
        reply.ranges = history_.ranges();
        return Status();
      });
}

void RangeHistoryPublisher::add(const AddressRange& range) {
  {
    const MutexLock lock(mutex_);
    if (!history_.add(range) || !watched_) return;
    if (unsent_.empty()) network_.post(lifetime_.guard([this] { sendNewRanges(); }));
    unsent_.add(range);
  }
  if (!env_.mayBlock()) return;
  await(env_, [this](const auto& done) { network_.post([done] { done(Status()); }); });
}

void RangeHistoryPublisher::sendNewRanges() {
  dropClosedSessions();
  RangeHistoryNotice notice;
  {
    const MutexLock lock(mutex_);
    notice.ranges = std::exchange(unsent_, {}).ranges();
    watched_ = !watchers_.empty();
  }
  const std::string frame = encodeFrame(RangeHistoryNotice::kType, 0, notice);
  for (const std::uint64_t token : watchers_) {
    if (ServerSession* session = server_.findByToken(token)) session->send(frame);
  }
}

void RangeHistoryPublisher::dropClosedSessions() {
  std::erase_if(watchers_,
                [this](std::uint64_t token) { return server_.findByToken(token) == nullptr; });
}

}  // namespace moonquake
