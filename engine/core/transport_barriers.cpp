#include "engine/core/transport_barriers.h"

#include <map>

#include "engine/util/mutex.h"

namespace moonquake {

struct Waits::State {
  struct Wait {
    std::size_t unanswered;
    StatusCallback done;
    Status first_error{};
  };

  void answer(std::uint64_t number, const Status& status) {
    const Lock lock(mutex);
    const auto entry = waits.find(number);
    if (entry == waits.end()) return;
    Wait& wait = entry->second;
    if (wait.first_error.ok()) wait.first_error = status;
    if (--wait.unanswered > 0 && !finished) return;
    wait.done(wait.first_error);
    waits.erase(entry);
  }

  Mutex mutex;
  std::map<std::uint64_t, Wait> waits GUARDED_BY(mutex);
  std::uint64_t issued GUARDED_BY(mutex) = 0;
  bool finished GUARDED_BY(mutex) = false;
};

Waits::Waits() : state_(std::make_shared<State>()) {}

StatusCallback Waits::afterAll(std::size_t count, StatusCallback done) {
  State& state = *state_;
  const Lock lock(state.mutex);
  const std::uint64_t number = ++state.issued;
  state.waits.emplace(number, State::Wait{count, std::move(done)});
  return [shared = state_, number](const Status& status) { shared->answer(number, status); };
}

void Waits::finishAll(const Status& uninstalled) {
  State& state = *state_;
  const Lock lock(state.mutex);
  state.finished = uninstalled.ok();
  for (const auto& [number, wait] : state.waits) {
    wait.done(wait.first_error.ok() ? uninstalled : wait.first_error);
  }
  state.waits.clear();
}

}  // namespace moonquake
