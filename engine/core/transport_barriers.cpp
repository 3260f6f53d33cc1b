#include "engine/core/transport_barriers.h"

#include <map>

#include "engine/util/mutex.h"

namespace moonquake {

struct TransportBarriers::SharedState {
  struct Barrier {
    std::size_t remaining;
    StatusCallback done;
    Status first_error{};
  };

  void arrive(std::uint64_t id, const Status& status) {
    const MutexLock lock(mutex);
    const auto entry = barriers.find(id);
    if (entry == barriers.end()) return;
    Barrier& barrier = entry->second;
    if (barrier.first_error.ok()) barrier.first_error = status;
    if (--barrier.remaining > 0 && !finished) return;
    barrier.done(barrier.first_error);
    barriers.erase(entry);
  }

  Mutex mutex;
  std::map<std::uint64_t, Barrier> barriers GUARDED_BY(mutex);
  std::uint64_t last_id GUARDED_BY(mutex) = 0;
  bool finished GUARDED_BY(mutex) = false;
};

TransportBarriers::TransportBarriers() : state_(std::make_shared<SharedState>()) {}

StatusCallback TransportBarriers::makeBarrier(std::size_t count, StatusCallback done) {
  SharedState& state = *state_;
  const MutexLock lock(state.mutex);
  const std::uint64_t id = ++state.last_id;
  state.barriers.emplace(id, SharedState::Barrier{count, std::move(done)});
  return [shared = state_, id](const Status& status) { shared->arrive(id, status); };
}

void TransportBarriers::finishAll(const Status& uninstall_status) {
  SharedState& state = *state_;
  const MutexLock lock(state.mutex);
  state.finished = uninstall_status.ok();
  for (const auto& [id, barrier] : state.barriers) {
    barrier.done(barrier.first_error.ok() ? uninstall_status : barrier.first_error);
  }
  state.barriers.clear();
}

}  // namespace moonquake
