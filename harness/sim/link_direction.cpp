#include "harness/sim/link_direction.h"

#include <algorithm>
#include <utility>

#include "harness/sim/simulation.h"

namespace moonquake::sim {

LinkDirection::LinkDirection(Simulation& simulation, EthernetPort& from, EthernetPort& to,
                             TrafficKind traffic, Random random, Handler on_delivery)
    : simulation_(simulation),
      from_(from),
      to_(to),
      path_{from.path_end, to.path_end, traffic},
      random_(random),
      on_delivery_(std::move(on_delivery)),
      alarm_(simulation.scheduler(), EventPriority::kSystem, [this] { advance(); }) {}

LinkDirection::~LinkDirection() {
  if (waiter_id_ != 0) simulation_.rules().cancelWait(waiter_id_);
}

TimePoint LinkDirection::send(std::size_t bytes, std::uint32_t count) {
  const SimulationOptions& options = simulation_.options();
  const Duration serialization_time(bytes * 8'000'000'000 / options.bits_per_second);
  from_.tx_busy_until = std::max(from_.tx_busy_until, simulation_.now()) + serialization_time;
  const Duration latency = random_.between(options.latency, options.latency * 5 / 4);
  packets_.push({from_.tx_busy_until + latency,
                 serialization_time,
                 static_cast<std::uint32_t>(bytes),
                 count,
                 {}});
  // If the link was waiting, a rule's removal may already have armed the alarm, which must not be
  // postponed.
  const bool woken = waiter_id_ != 0 && !simulation_.rules().isWaiting(waiter_id_);
  if (packets_.size() == arrived_ + 1 && !woken) rearm();
  return from_.tx_busy_until;
}

// Delivers at most one packet, so that a fault which that packet triggers can still hit the next
// one.
void LinkDirection::advance() {
  SimRuleTable& rules = simulation_.rules();
  const TimePoint now = simulation_.now();
  while (arrived_ < packets_.size() && packets_[arrived_].due <= now)
    onArrival(packets_[arrived_++]);

  if (waiter_id_ != 0) rules.cancelWait(std::exchange(waiter_id_, 0));
  if (arrived_ == 0 || packets_.front().due > now) return rearm();
  if (holdsBackFirst()) {
    waiter_id_ = rules.awaitRemoval(alarm_);
    return rearm();
  }

  const Packet packet = packets_.pop();
  --arrived_;
  rearm();
  const Handler on_delivery = on_delivery_;
  on_delivery(packet.outcome);
}

bool LinkDirection::holdsBackFirst() {
  Packet& first = packets_.front();
  held_until_ =
      simulation_.rules().mustHoldBack(path_, first.outcome)
          ? TimePoint::max()
          : simulation_.rules().throttle(path_, first.bytes, simulation_.now(), first.outcome);
  return held_until_ > simulation_.now();
}

// The receiver's bandwidth is reserved on arrival. If it were reserved on sending, one sender's
// backlog would delay packets from other senders that arrive earlier.
void LinkDirection::onArrival(Packet& packet) {
  packet.outcome = simulation_.rules().evaluate(path_, packet.count);
  if (packet.outcome.lost) return;
  to_.rx_busy_until = std::max(simulation_.now(), to_.rx_busy_until + packet.serialization_time);
  packet.due = to_.rx_busy_until + packet.outcome.delay;
}

void LinkDirection::rearm() {
  TimePoint next = TimePoint::max();
  if (arrived_ < packets_.size()) next = packets_[arrived_].due;
  if (arrived_ > 0) next = std::min(next, waiter_id_ == 0 ? packets_.front().due : held_until_);
  if (next != TimePoint::max()) alarm_.arm(next);
}

}  // namespace moonquake::sim
