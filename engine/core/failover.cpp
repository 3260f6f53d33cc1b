#include "engine/core/failover.h"

#include <algorithm>

#include "engine/core/sub_batches.h"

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
  if (task.failovers_spent >= settings.max_failover_attempts) return 0;
  return (task.candidates | task.future_candidates) & ~maskOf(task.transport);
}

void setAlternatives(const EngineSettings& settings, Task& task) {
  TaskRoute& route = task.route;
  route.fallbacks = fallbacksOf(settings, task);
  route.alternatives = route.fallbacks & task.candidates & ~route.failed_on;
  route.preferred = 0;
  if (task.transport == task.request.transport_hint) return;
  for (auto type = settings.transport_order.begin(); *type != task.transport; ++type)
    route.preferred |= maskOf(*type);
  route.preferred = (route.preferred | maskOf(task.request.transport_hint)) & route.alternatives;
}

bool passBy(const EngineSettings& settings, Task& task) {
  const TaskRoute& route = task.route;
  PeerRef& peer = *route.peer;
  const auto hand_over = [&task](TransportType to, const char* why) {
    failAttempt(task, FAILED, {FailureReason::kUnreachable, why});
    task.handover = Handover{to};
    return true;
  };
  if (!peer.anyPathUp(maskOf(task.transport)) && peer.anyPathUp(route.fallbacks & ~route.failed_on))
    return hand_over(UNSPEC, "the path is down");
  if (task.failovers > 0 || task.started_on != UNSPEC ||
      !peer.missed_deadlines.mayConcern(task.demand())) {
    return false;
  }
  const TransportType chosen = peer.missed_deadlines.choose(
      task.demand(), task.transport, route.alternatives & ~peer.down_transports.load(),
      settings.transport_order, 2 * settings.control_timeout);
  return chosen != task.transport && hand_over(chosen, "the path keeps missing such deadlines");
}

void recordOutcome(const Task& task, bool missed_deadline) {
  if (task.started_on == UNSPEC) return;
  MissedDeadlines& record = task.route.peer->missed_deadlines;
  if (missed_deadline) return record.onMissed(task.started_on, task.demand());
  if (record.mayConcern(task.demand())) record.onCompleted(task.started_on, task.demand());
}

bool isMoveForSpeed(const Task& task, TransportType next) {
  return next != UNSPEC &&
         (next == task.left_for_speed || (task.handover && next == task.handover->to));
}

TransportType nextTransport(const EngineSettings& settings, const Task& task) {
  if (task.merge_aborted) return task.transport;
  if (!isTransportError(task.failure.reason) || task.status.s == INVALID) return UNSPEC;
  if (task.handover && task.handover->to != UNSPEC) return task.handover->to;
  // Corruption is usually a one-off or confined to one rail, so the same transport is retried
  // first.
  if (task.failure.reason == FailureReason::kCorrupt &&
      task.route.corrupt_attempts < task.route.peer->rails + 2)
    return task.transport;
  const TransportMask up = ~task.route.peer->down_transports.load();
  const TransportMask fallbacks = fallbacksOf(settings, task);
  TransportMask allowed = fallbacks & task.candidates;
  if (task.failure.reason != FailureReason::kUnreachable) allowed &= ~task.route.failed_on;
  // It would be handed over again at once from a transport that is down, without end.
  const bool awaits_future = task.handover && (fallbacks & task.future_candidates & up) != 0;
  for (const TransportMask choice :
       {maskOf(task.left_for_speed) & allowed & up, allowed & up & ~task.route.failed_on,
        allowed & up, awaits_future ? 0 : allowed}) {
    if (choice != 0) return firstAfter(settings, task.transport, choice);
  }
  return UNSPEC;
}

}  // namespace moonquake
