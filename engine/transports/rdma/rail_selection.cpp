#include "engine/transports/rdma/rail_selection.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

constexpr int kTimesQuickerToTakeOver = 16;
constexpr Duration kPaceKeepsFor = std::chrono::seconds(1);

/// Estimates within a quarter of each other are taken for equal.
bool clearlyBefore(Duration a, Duration b) { return a + a / 4 < b; }

struct Choice {
  void consider(std::size_t its_number, Duration its_time) {
    if (number != SIZE_MAX && !clearlyBefore(its_time, time)) return;
    number = its_number;
    time = its_time;
  }

  std::size_t number = SIZE_MAX;
  Duration time{0};
};

}  // namespace

Rail* quickestRail(std::span<Rail* const> rails, std::uint64_t bytes, TimePoint now,
                   std::size_t& turn) {
  Choice best;
  Choice with_room;
  for (std::size_t i = 0; i < rails.size(); ++i) {
    const std::size_t number = (turn + i) % rails.size();
    Endpoint& endpoint = *rails[number]->endpoint();
    const Duration time = endpoint.pace().toFinish(bytes, now);
    best.consider(number, time);
    if (endpoint.hasRoom()) with_room.consider(number, time);
  }
  if (with_room.number == SIZE_MAX) return nullptr;

  for (const Rail* rail : rails) {
    Endpoint& endpoint = *rail->endpoint();
    if (endpoint.in_flight.empty() &&
        clearlyBefore(best.time, endpoint.pace().toFinish(bytes, now)))
      endpoint.passOver();
  }
  Rail* rail = rails[with_room.number];
  const bool best_has_room = rails[best.number]->endpoint()->hasRoom();
  if (!best_has_room &&
      clearlyBefore(best.time, rail->endpoint()->pace().toFinishIfFar(bytes, now)))
    return nullptr;
  turn = with_room.number + 1;
  return rail;
}

bool isOutpaced(RailList rails, const Rail& slow, TimePoint now) {
  const Pace& slow_pace = slow.endpoint()->pace();
  return std::ranges::any_of(rails, [&](const auto& other) {
    if (other.get() == &slow || !other->up()) return false;
    const Pace& pace = other->endpoint()->pace();
    // Under congestion a pace can be quick by luck, but not a latency.
    const Duration needs = pace.toTakeOver(slow_pace) + other->endpoint()->watchdog().latency();
    return pace.measured() && now - pace.since() < kPaceKeepsFor &&
           kTimesQuickerToTakeOver * needs < slow_pace.toDrain();
  });
}

}  // namespace moonquake::rdma
