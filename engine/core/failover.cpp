#include "engine/core/failover.h"

#include <algorithm>

namespace moonquake {
namespace {

/// The first of `among` in order of preference, starting after `current` and wrapping round.
TransportType firstAfter(const Settings& settings, TransportType current, TransportMask among) {
  const std::vector<TransportType>& order = settings.transport_order;
  const std::size_t start =
      current == UNSPEC ? 0 : std::ranges::find(order, current) - order.begin() + 1;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const TransportType type = order[start + i - (start + i < order.size() ? 0 : order.size())];
    if ((among & maskOf(type)) != 0) return type;
  }
  return UNSPEC;
}

}  // namespace

bool isTransportsFault(FailureReason reason) {
  return reason == FailureReason::kCorrupt || reason == FailureReason::kUnreachable ||
         reason == FailureReason::kRefused || reason == FailureReason::kTransport ||
         reason == FailureReason::kTimeout;
}

TransportType firstTransport(const Settings& settings, const Task& task) {
  const TransportType hint = task.request.transport_hint;
  return (task.candidates & maskOf(hint)) != 0 ? hint
                                               : firstAfter(settings, UNSPEC, task.candidates);
}

TransportMask fallbacksOf(const Settings& settings, const Task& task) {
  if (task.failovers >= settings.max_failover_attempts) return 0;
  return (task.candidates | task.awaited) & ~maskOf(task.transport);
}

TransportType nextTransport(const Settings& settings, const Task& task) {
  if (task.displaced) return task.transport;
  if (!isTransportsFault(task.failure.reason) || task.status.s == INVALID) return UNSPEC;
  // Damage is mostly a single event, or a single rail's.
  if (task.failure.reason == FailureReason::kCorrupt &&
      task.route.damaged_attempts < task.route.peer->rails + 2)
    return task.transport;
  TransportMask among = fallbacksOf(settings, task) & task.candidates;
  if (task.failure.reason != FailureReason::kUnreachable) among &= ~task.failed_on;
  const TransportMask up = among & ~task.route.peer->paths_down.load();
  return firstAfter(settings, task.transport, up != 0 ? up : among);
}

}  // namespace moonquake
