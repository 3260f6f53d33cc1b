// The harness's table of the callbacks that a node's engine has yet to call.
#pragma once

#include <moonquake/engine.h>

#include <map>
#include <utility>

#include "harness/live/protocol/node_upcall_handler.h"

namespace moonquake::live {

struct PendingCallbacks {
  CallbackId add(OpenCallback done) {
    pending[++last_id] = std::move(done);
    return last_id;
  }
  CallbackId add(StatusCallback done) {
    return add(OpenCallback(
        [done = std::move(done)](const Status& status, SegmentID /*none*/) { done(status); }));
  }

  /// A killed engine will never call back, so this completes every pending call with an error.
  void failAll() {
    for (const auto& [id, callback] : std::exchange(pending, {})) {
      callback(Status::Unavailable("the process was killed"), 0);
    }
  }

  CallbackId last_id = 0;
  std::map<CallbackId, OpenCallback> pending;
  std::map<BatchID, Closure> on_progress;
};

}  // namespace moonquake::live
