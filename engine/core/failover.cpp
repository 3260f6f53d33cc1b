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

/// Returns what the run's tasks ask of a transport, but for their bytes.
MissedDeadlines::Demand demandOf(const TaskRun& run, std::uint64_t bytes = 0) {
  const bool on_gpu = (run.route.staged_local & ~maskOf(SHM)) != 0 || run.route.remote_gpu >= 0;
  return {{run.request().opcode, run.request().priority, on_gpu, run.notifies},
          run.submitted,
          run.deadline(),
          bytes};
}

MissedDeadlines::Demand greatestDemand(const TaskRun& run) {
  return demandOf(run, std::ranges::max(run.requests, {}, &Request::length).length);
}

/// Returns whether earlier misses of deadlines may decide where the run starts.
bool mayStartElsewhere(const TaskRun& run) {
  return run.failovers == 0 && run.started_on == UNSPEC &&
         run.route.peer->missed_deadlines.mayConcern(demandOf(run));
}

}  // namespace

bool isTransportError(FailureReason reason) {
  return reason == FailureReason::kCorrupt || reason == FailureReason::kUnreachable ||
         reason == FailureReason::kRefused || reason == FailureReason::kTransport ||
         reason == FailureReason::kTimeout;
}

TransportType firstTransport(const EngineSettings& settings, const TaskRun& run) {
  const TransportType hint = run.request().transport_hint;
  return (run.candidates & maskOf(hint)) != 0 ? hint : firstAfter(settings, UNSPEC, run.candidates);
}

TransportMask fallbacksOf(const EngineSettings& settings, const TaskRun& run) {
  if (run.failovers_spent >= settings.max_failover_attempts) return 0;
  return (run.candidates | run.future_candidates) & ~maskOf(run.transport);
}

void setAlternatives(const EngineSettings& settings, TaskRun& run) {
  TaskRoute& route = run.route;
  route.fallbacks = fallbacksOf(settings, run);
  route.alternatives = route.fallbacks & run.candidates & ~route.failed_on;
  route.preferred = 0;
  if (run.transport == run.request().transport_hint) return;
  for (auto type = settings.transport_order.begin(); *type != run.transport; ++type)
    route.preferred |= maskOf(*type);
  route.preferred = (route.preferred | maskOf(run.request().transport_hint)) & route.alternatives;
}

bool needsChoiceForEachTask(const TaskRun& run) {
  return mayStartElsewhere(run) &&
         run.route.peer->missed_deadlines.rulesOut(run.transport, greatestDemand(run));
}

bool passBy(const EngineSettings& settings, TaskRun& run) {
  const TaskRoute& route = run.route;
  PeerRef& peer = *route.peer;
  const auto hand_over = [&run](TransportType to, const char* why) {
    failAttempt(run, FAILED, {FailureReason::kUnreachable, why});
    run.handover = Handover{to};
    return true;
  };
  if (!peer.anyPathUp(maskOf(run.transport)) && peer.anyPathUp(route.fallbacks & ~route.failed_on))
    return hand_over(UNSPEC, "the path is down");
  if (run.size() > 1 || !mayStartElsewhere(run)) return false;
  const TransportType chosen = peer.missed_deadlines.choose(
      demandOf(run, run.bytes), run.transport, route.alternatives & ~peer.down_transports.load(),
      settings.transport_order, 2 * settings.control_timeout);
  return chosen != run.transport && hand_over(chosen, "the path keeps missing such deadlines");
}

void recordOutcome(const TaskRun& run, bool missed_deadline) {
  if (run.started_on == UNSPEC) return;
  MissedDeadlines& record = run.route.peer->missed_deadlines;
  if (missed_deadline) {
    const std::uint64_t fewest = std::ranges::min(run.requests, {}, &Request::length).length;
    record.onMissed(run.started_on, demandOf(run, fewest));
  } else if (record.mayConcern(demandOf(run))) {
    record.onCompleted(run.started_on, greatestDemand(run));
  }
}

bool isMoveForSpeed(const TaskRun& run, TransportType next) {
  return next != UNSPEC &&
         (next == run.left_for_speed || (run.handover && next == run.handover->to));
}

TransportType nextTransport(const EngineSettings& settings, const TaskRun& run) {
  if (run.interrupted) return run.transport;
  if (!isTransportError(run.failure.reason) || run.status.s == INVALID) return UNSPEC;
  if (run.handover && run.handover->to != UNSPEC) return run.handover->to;
  // Corruption is usually a one-off or confined to one rail, so the same transport is retried
  // first.
  if (run.failure.reason == FailureReason::kCorrupt &&
      run.route.corrupt_attempts < run.route.peer->rails + 2)
    return run.transport;
  const TransportMask up = ~run.route.peer->down_transports.load();
  const TransportMask fallbacks = fallbacksOf(settings, run);
  TransportMask allowed = fallbacks & run.candidates;
  if (run.failure.reason != FailureReason::kUnreachable) allowed &= ~run.route.failed_on;
  // It would be handed over again at once from a transport that is down, without end.
  const bool awaits_future = run.handover && (fallbacks & run.future_candidates & up) != 0;
  for (const TransportMask choice :
       {maskOf(run.left_for_speed) & allowed & up, allowed & up & ~run.route.failed_on,
        allowed & up, awaits_future ? 0 : allowed}) {
    if (choice != 0) return firstAfter(settings, run.transport, choice);
  }
  return UNSPEC;
}

}  // namespace moonquake
