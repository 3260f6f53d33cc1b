#include "harness/workload/flow_pair.h"

#include <algorithm>
#include <new>
#include <utility>

#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t product(std::uint64_t a, std::uint64_t b) {
  constexpr std::uint64_t kLargest = std::uint64_t{1} << 42;
  if (a > kLargest || b > kLargest / a) throw std::bad_alloc();
  return a * b;
}

}  // namespace

LaneLayout::LaneLayout(const Flow& flow)
    : capacity(flow.size.high),
      slot_bytes(Slot::footprint(product(flow.size.high, 1)) + (flow.unaligned ? 1 : 0)),
      seat_bytes(product(slot_bytes, flow.batch.high)),
      local_bytes(product(seat_bytes, flow.inflight.high) + seat_bytes),
      served_bytes(product(local_bytes, flow.op == FlowOp::kMixed ? 2 : 1)) {}

LaneLayout::Stretch LaneLayout::slot(std::size_t task, bool packed) const {
  if (packed) return {task * capacity, Slot::kGuard + capacity};
  return {task * slot_bytes, slot_bytes};
}

Member::Member(SlotContext& context, NodeIndex node, std::size_t served_bytes,
               std::size_t local_bytes)
    : index(node),
      tuning(context.history.scenario(), node),
      memory(context.memory.map(node, served_bytes + local_bytes)),
      served(context, node, take(served_bytes)) {}

std::span<std::byte> Member::take(std::size_t size) {
  return std::exchange(unused, unused.subspan(size)).first(size);
}

void Member::withhold(bool more) {
  withholds += more ? 1 : -1;
  if (more && app != nullptr)
    app->post([this] {
      if (!app->stopping()) app->reregister();
    });
}

Lane::Lane(SlotContext& slot_context, LaneIndex lane, Member& from, Member& to,
           const Random& random, std::span<const TracedTask> traced)
    : context(slot_context),
      index(lane),
      flow(context.history.scenario().flows[context.history.lanes()[lane].flow]),
      source(from),
      target(to),
      layout(flow),
      local_memory(source.take(layout.local_bytes)),
      served_offset(target.served_taken),
      free_berths(target.free_berths[context.history.lanes()[lane].flow]),
      timing(random.fork("timing")),
      shapes(random.fork("shapes")),
      start(context.history.origin() + draw(timing, flow.start)),
      stop(context.history.healing()),
      unreplayed(traced) {
  if (!flow.replay.empty()) replayed(0);
  if (flow.stop) stop = std::min(stop, context.history.origin() + draw(timing, *flow.stop));
  LaneSpec& spec = context.history.lane(index);
  spec.start = start;
  spec.stop = stop;
  spec.trace = traced;
  target.served_taken += layout.served_bytes;
  source.outgoing.push_back(this);
  target.incoming.push_back(this);
  if (flow.notify) target.notifiers[std::to_string(index)] = this;
}

std::size_t Lane::nextRequest(std::size_t most) const {
  const auto next = unreplayed.first(std::min(most, unreplayed.size()));
  return std::ranges::count(next, next.front().request, &TracedTask::request);
}

void Lane::replayed(std::size_t count) {
  unreplayed = unreplayed.subspan(count);
  next_tick = unreplayed.empty() ? TimePoint::max() : start + unreplayed.front().at;
}

Seat* Lane::freeSeat() {
  const auto seat = std::ranges::find_if(seats, &Seat::available);
  if (seat != seats.end()) return &*seat;
  if (seats.size() > flow.inflight.high) return nullptr;
  return &seats.emplace_back(*this, seats.size());
}

std::size_t Lane::busySeats() const { return std::ranges::count_if(seats, &Seat::busy); }

bool Lane::hadTrafficSince(TimePoint since) const {
  const bool outstanding = context.history.now() <= context.history.healing() && busySeats() > 0;
  return outstanding || blocked || last_traffic >= since;
}

bool Lane::hasOverdueBatch(TimePoint since) const {
  return since < stop && next_tick < std::min(context.history.now(), stop);
}

std::optional<std::uint64_t> Lane::taskLackingData(std::uint64_t batch) const {
  if (const auto ended = ended_lacking_data.find(batch); ended != ended_lacking_data.end()) {
    return ended->second;
  }
  const auto seat = std::ranges::find(seats, batch, &Seat::number);
  return seat == seats.end() ? std::nullopt : seat->pendingTaskLackingData();
}

}  // namespace moonquake::harness
