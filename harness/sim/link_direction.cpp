#include "harness/sim/link_direction.h"

#include <algorithm>
#include <utility>

#include "harness/sim/simulation.h"

namespace moonquake::sim {

Lane::Lane(Room& room, Port& from, Port& to, Traffic traffic, Random random, Handler on_due)
    : room_(room),
      from_(from),
      to_(to),
      path_{from.place, to.place, traffic},
      random_(random),
      on_due_(std::move(on_due)),
      alarm_(room.scheduler(), Priority::kMachine, [this] { advance(); }) {}

Lane::~Lane() {
  if (ticket_ != 0) room_.rules().withdraw(ticket_);
}

TimePoint Lane::send(std::size_t bytes, std::uint32_t count) {
  const RoomOptions& options = room_.options();
  const Duration length(bytes * 8'000'000'000 / options.bits_per_second);
  from_.sends_until = std::max(from_.sends_until, room_.now()) + length;
  const Duration latency = random_.between(options.latency, options.latency * 5 / 4);
  packets_.push(
      {from_.sends_until + latency, length, static_cast<std::uint32_t>(bytes), count, {}});
  // With a ticket, the alarm may stand armed by a rule's removal, which must not be put off.
  const bool woken = ticket_ != 0 && !room_.rules().awaits(ticket_);
  if (packets_.size() == arrived_ + 1 && !woken) rearm();
  return from_.sends_until;
}

// Delivers one packet at most, so that a fault which that packet sets off can catch the next.
void Lane::advance() {
  Rules& rules = room_.rules();
  const TimePoint now = room_.now();
  while (arrived_ < packets_.size() && packets_[arrived_].due <= now) admit(packets_[arrived_++]);

  if (ticket_ != 0) rules.withdraw(std::exchange(ticket_, 0));
  if (arrived_ == 0 || packets_.front().due > now) return rearm();
  if (keepsFirst()) {
    ticket_ = rules.awaitRemoval(alarm_);
    return rearm();
  }

  const Packet packet = packets_.pop();
  --arrived_;
  rearm();
  const Handler on_due = on_due_;
  on_due(packet.fate);
}

bool Lane::keepsFirst() {
  Packet& first = packets_.front();
  kept_until_ = room_.rules().mustWait(path_, first.fate)
                    ? TimePoint::max()
                    : room_.rules().throttle(path_, first.bytes, room_.now(), first.fate);
  return kept_until_ > room_.now();
}

// The receiver's share is booked on arrival. Booked at sending, one sender's backlog would hold up
// packets from others that get there first.
void Lane::admit(Packet& packet) {
  packet.fate = room_.rules().judge(path_, packet.count);
  if (packet.fate.lost) return;
  to_.receives_until = std::max(room_.now(), to_.receives_until + packet.length);
  packet.due = to_.receives_until + packet.fate.delay;
}

void Lane::rearm() {
  TimePoint next = TimePoint::max();
  if (arrived_ < packets_.size()) next = packets_[arrived_].due;
  if (arrived_ > 0) next = std::min(next, ticket_ == 0 ? packets_.front().due : kept_until_);
  if (next != TimePoint::max()) alarm_.arm(next);
}

}  // namespace moonquake::sim
