#pragma once

#include <moonquake/status.h>

#include <cstddef>
#include <functional>
#include <memory>

#include "engine/util/mutex.h"

namespace moonquake {

/// A callback for `count` callers on any threads. After the last, `done` gets the first error.
inline std::function<void(Status)> afterAll(std::size_t count, std::function<void(Status)> done) {
  struct State {
    Mutex mutex;
    std::size_t left GUARDED_BY(mutex);
    Status first_error GUARDED_BY(mutex);
    explicit State(std::size_t callers) : left(callers) {}
  };
  return [state = std::make_shared<State>(count), done = std::move(done)](Status status) {
    {
      const Lock lock(state->mutex);
      if (state->first_error.ok()) state->first_error = std::move(status);
      if (--state->left > 0) return;
      status = state->first_error;
    }
    done(std::move(status));
  };
}

}  // namespace moonquake
