// Those callbacks of a node's engine that may yet come, as the harness keeps them.
#pragma once

#include <moonquake/engine.h>

#include <map>
#include <utility>

#include "harness/live/protocol/node_upcall_handler.h"

namespace moonquake::live {

struct Callbacks {
  CallId await(OpenCallback done) {
    pending[++calls] = std::move(done);
    return calls;
  }
  CallId await(StatusCallback done) {
    return await(OpenCallback(
        [done = std::move(done)](const Status& status, SegmentID /*none*/) { done(status); }));
  }

  /// A killed engine owes nobody a callback.
  void abandon() {
    for (const auto& [call, callback] : std::exchange(pending, {})) {
      callback(Status::Unavailable("the process was killed"), 0);
    }
  }

  CallId calls = 0;
  std::map<CallId, OpenCallback> pending;
  std::map<BatchID, Closure> on_progress;
};

}  // namespace moonquake::live
