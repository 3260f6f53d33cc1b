#include "harness/workload/seat.h"

#include "harness/workload/lane.h"

namespace moonquake::harness {

Slot* Seat::Flight::destination() const {
  if (task.op == Request::READ) return local;
  return task.doomed ? nullptr : written;
}

bool Seat::Flight::lacksData() const {
  if (destination() == nullptr) return true;
  // Bytes that are nobody's did arrive, damaged.
  const auto missing = destination()->missing(delivery);
  return missing && missing->found;
}

Seat::Seat(Lane& lane, std::size_t index)
    : lane_(lane),
      index_(index),
      local_(lane.context, lane.source.index,
             lane.local_memory.subspan(index * lane.layout.seat_bytes, lane.layout.seat_bytes)) {}

bool Seat::hasPendingTask() const {
  for (std::size_t i = 0; i < size_; ++i) {
    if (flights_[i].task.fate == Task::Fate::kPending) return true;
  }
  return false;
}

std::optional<std::uint64_t> Seat::pendingTaskLackingData() const {
  for (std::size_t i = 0; i < size_; ++i) {
    const Flight& flight = flights_[i];
    if (flight.task.fate == Task::Fate::kPending && flight.lacksData()) return flight.task.number;
  }
  return std::nullopt;
}

std::optional<Destination> Seat::destination(std::size_t index) const {
  const Flight& flight = flights_[index];
  if (flight.task.fate != Task::Fate::kPending || flight.destination() == nullptr ||
      flight.delivery.sealed)
    return std::nullopt;
  return flight.destination()->destination(flight.delivery);
}

void Seat::beginBatch(std::uint64_t number) {
  number_ = number;
  size_ = 0;
  busy_ = true;
}

Request Seat::load(const Task& task) {
  if (size_ == flights_.size()) addFlight();
  Flight& flight = flights_[size_++];
  flight.task = task;

  Slot& remote = task.op == Request::WRITE ? *flight.written : *flight.read;
  if (task.op == Request::WRITE) flight.local->write(task.payload(), task.length);
  if (task.doomed) {
    remote.watch(task.length);
  } else if (task.op == Request::READ) {
    remote.write(task.payload(), task.length);
  }
  if (Slot* destination = flight.destination()) {
    destination->open(flight.delivery, task.payload(), task.length);
  }
  return {.opcode = task.op,
          .source = flight.local->data(),
          .target_offset = reinterpret_cast<std::uint64_t>(remote.data()),
          .length = task.length};
}

void Seat::unload() {
  for (; size_ > 0; --size_) {
    Flight& flight = flights_[size_ - 1];
    if (Slot* destination = flight.destination()) destination->close(flight.delivery, false);
  }
  busy_ = false;
}

void Seat::finish(std::size_t index) {
  Flight& flight = flights_[index];
  Task& task = flight.task;
  // The tasks of a freed batch may yet complete, and their notification follow.
  if (lane_.flow.notify && task.fate != Task::Fate::kFreed && flight.lacksData()) {
    lane_.ended_lacking_data.emplace(number_, task.number);
  }

  Slot* destination = flight.destination();
  if (task.completed() && destination != nullptr) {
    task.missing = destination->missing(flight.delivery);
  }
  lane_.context.history.end(task);

  if (destination == nullptr) {
    flight.written->watch(task.length);
  } else {
    if (task.missing && !flight.delivery.sealed) destination->disregard(task.length);
    destination->close(flight.delivery, task.completed() && !task.missing);
  }
  if (task.fate == Task::Fate::kRead && local_.state() != Region::State::kAbsent) {
    flight.local->write(task.scrub(), task.length);
  }
}

void Seat::reclaim() {
  for (const Flight& flight : flights_) {
    for (Slot* slot : {flight.written, flight.read}) {
      if (slot != nullptr) slot->wipe(Stamp::reclaimed(lane_.target.index));
    }
  }
}

void Seat::addFlight() {
  const LaneLayout& layout = lane_.layout;
  const std::size_t slot = index_ * lane_.flow.batch.high + flights_.size();
  const auto served = [&](std::size_t half) {
    const Place place{lane_.target.index, lane_.index, slot, true};
    const std::size_t offset = half * layout.local_bytes + slot * layout.slot_bytes;
    return &lane_.target.served.addSlot(place, lane_.served_offset + offset, layout.slot_bytes);
  };

  Flight flight;
  flight.local = &local_.addSlot({lane_.source.index, lane_.index, slot, false},
                                 flights_.size() * layout.slot_bytes, layout.slot_bytes);
  if (lane_.flow.op != FlowOp::kRead) flight.written = served(0);
  if (lane_.flow.op != FlowOp::kWrite) flight.read = served(flight.written == nullptr ? 0 : 1);
  flights_.push_back(flight);
}

}  // namespace moonquake::harness
