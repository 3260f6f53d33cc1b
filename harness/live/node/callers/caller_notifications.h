// The notifications that extra callers send each other. They share the engine's inbox with the
// harness's, so whoever empties it keeps what is meant for the other.
#pragma once

#include <mutex>
#include <set>
#include <shared_mutex>
#include <string>
#include <vector>

#include "engine/util/random.h"
#include "harness/live/node/callers/caller_context.h"
#include "harness/live/node/callers/caller_handles.h"

namespace moonquake::live {

/// It is thread-safe.
class CallerNotifications {
 public:
  CallerNotifications(CallerContext& context, const CallerHandles& handles)
      : context_(context), handles_(handles) {}

  /// Returns one that no other equals. Send it only to a node that has extra callers.
  static Notification make(Random& random);

  void send(Random& random);
  void receive(Random& random);
  /// Works like `TransferEngine::receiveNotification`, but leaves out the callers' own.
  Status receiveForHarness(std::vector<Notification>& notifications);

 private:
  Status emptyInbox();
  /// With no other receiver at work, all that this node has sent itself must have arrived.
  Status emptyInboxAlone();

  CallerContext& context_;
  const CallerHandles& handles_;
  std::shared_mutex receivers_;

  std::mutex mutex_;
  std::vector<Notification> for_harness_;
  std::set<std::string> received_;
  std::vector<std::string> queued_here_;
};

}  // namespace moonquake::live
