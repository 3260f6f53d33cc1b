#include "engine/util/engine_counters.h"

#include <algorithm>

namespace moonquake {

void Counters::noteEvent(const Event& event) {
  switch (event.type) {
    case EventType::kTaskFailed:
      ++failed_tasks_[static_cast<std::uint8_t>(event.reason)];
      break;
    case EventType::kFailover:
      ++(event.nic < 0 ? of(event.transport).failovers : nic(event.nic).failovers);
      break;
    case EventType::kRailDown:
      ++nic(event.nic).faults;
      break;
    case EventType::kConnectStarted:
      ++of(event.transport).connects;
      break;
    case EventType::kMessageRejected:
      ++rejected_messages_;
      break;
    default:
      break;
  }
}

void Counters::noteCompleted(const Completions& alike) {
  PerTransport& counts = of(alike.transport);
  Traffic& traffic = alike.opcode == Request::READ ? counts.reads : counts.writes;
  const auto& bounds = kLatencyBoundsMicroseconds;
  const auto microseconds = std::chrono::ceil<std::chrono::microseconds>(alike.latency).count();
  traffic.latency_buckets[std::ranges::lower_bound(bounds, microseconds) - bounds.begin()] +=
      alike.tasks;
  traffic.latency_nanoseconds += alike.tasks * alike.latency.count();
  traffic.bytes += alike.bytes;
}

Counters::Nic& Counters::nic(int index) {
  const Lock lock(mutex_);
  return nics_[index];
}

EngineMetrics::Traffic Counters::Traffic::read() const {
  EngineMetrics::Traffic traffic{.bytes = bytes, .latency_nanoseconds = latency_nanoseconds};
  for (std::size_t i = 0; i < latency_buckets.size(); ++i) {
    traffic.latency_buckets[i] = latency_buckets[i];
    traffic.tasks += traffic.latency_buckets[i];
  }
  return traffic;
}

EngineMetrics Counters::read() const {
  EngineMetrics metrics{.available = available,
                        .rejected_messages = rejected_messages_,
                        .batches = batches,
                        .segments = segments,
                        .buffers = buffers,
                        .buffer_bytes = buffer_bytes,
                        .sessions = sessions,
                        .tcp_streams = tcp_streams,
                        .queue_pairs = queue_pairs};
  std::uint64_t ended = 0;
  int type = UNSPEC;
  for (const PerTransport& counts : transports_) {
    const EngineMetrics::PerTransport& copy = metrics.transports[TransportType{type++}] = {
        counts.reads.read(), counts.writes.read(), counts.failovers, counts.connects};
    ended += copy.reads.tasks + copy.writes.tasks;
  }
  for (const FailureReason reason : failureReasons()) {
    ended += metrics.failed_tasks[reason] = failed_tasks_[static_cast<std::uint8_t>(reason)];
  }
  // Read last, so that it covers every task that was seen to have ended.
  metrics.submitted_tasks = submitted_tasks;
  metrics.pending_tasks = metrics.submitted_tasks - ended;

  const Lock lock(mutex_);
  for (const auto& [index, counts] : nics_) {
    metrics.nics[index] = {counts.rails_up, counts.rails_down, counts.faults, counts.failovers};
  }
  return metrics;
}

}  // namespace moonquake
