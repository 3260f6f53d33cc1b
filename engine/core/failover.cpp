#include "engine/core/failover.h"

#include <algorithm>

namespace moonquake {
namespace {

/// Returns the first of `allowed` in order of preference, starting after `current` and wrapping
/// around.
TransportType firstAfter(const EngineSettings& settings, TransportType current,
                         TransportMask allowed) {
  const std::vector<TransportType>& order = settings.transport_order;
  const std::size_t start =
      current == UNSPEC ? 0 : std::ranges::find(order, current) - order.begin() + 1;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const TransportType type = order[start + i - (start + i < order.size() ? 0 : order.size())];
    if ((allowed & maskOf(type)) != 0) return type;
  }
  return UNSPEC;
}

}  // namespace

bool isTransportError(FailureReason reason) {
  return reason == FailureReason::kCorrupt || reason == FailureReason::kUnreachable ||
         reason == FailureReason::kRefused || reason == FailureReason::kTransport ||
         reason == FailureReason::kTimeout;
}

TransportType firstTransport(const EngineSettings& settings, const Task& task) {
  const TransportType hint = task.request.transport_hint;
  return (task.candidates & maskOf(hint)) != 0 ? hint
                                               : firstAfter(settings, UNSPEC, task.candidates);
}

TransportMask fallbacksOf(const EngineSettings& settings, const Task& task) {
  if (task.failovers >= settings.max_failover_attempts) return 0;
  return (task.candidates | task.future_candidates) & ~maskOf(task.transport);
}

TransportType nextTransport(const EngineSettings& settings, const Task& task) {
  if (task.merge_aborted) return task.transport;
  if (!isTransportError(task.failure.reason) || task.status.s == INVALID) return UNSPEC;
  // Corruption is usually a one-off or confined to one rail, so the same transport is retried
  // first.
  if (task.failure.reason == FailureReason::kCorrupt &&
      task.route.corrupt_attempts < task.route.peer->rails + 2)
    return task.transport;
  TransportMask allowed = fallbacksOf(settings, task) & task.candidates;
  if (task.failure.reason != FailureReason::kUnreachable) allowed &= ~task.failed_on;
  const TransportMask up = allowed & ~task.route.peer->paths_down.load();
  return firstAfter(settings, task.transport, up != 0 ? up : allowed);
}

}  // namespace moonquake
