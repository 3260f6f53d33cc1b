#include "harness/workload/batch_buffers.h"

#include <utility>

#include "harness/workload/flow_pair.h"
#include "harness/workload/promise_time_bounds.h"

namespace moonquake::harness {
namespace {

/// A task whose status was never read has no report, and that of a call by name covers only its
/// last try. For those, only the settings can tell.
bool wentByTcpAlone(const Task& task, const Lane& lane) {
  if (task.fate == Task::Fate::kRead && !lane.flow.by_name) {
    return task.report.transport == TCP && task.report.failovers == 0;
  }
  const Tuning& from = lane.source.tuning;
  const Tuning& to = lane.target.tuning;
  return (from.rdma_nics == 0 || to.rdma_nics == 0) && !(from.shm && to.shm) &&
         !(from.nvlink && to.nvlink) &&
         !servesFile(lane.context.history.scenario(), lane.target.index);
}

}  // namespace

Slot* Seat::Flight::destination() const {
  if (task.op == Request::READ) return local;
  return task.doomed ? nullptr : remote;
}

bool Seat::Flight::lacksData() const {
  if (destination() == nullptr) return true;
  if (landed_before) return false;
  // Bytes that are nobody's did arrive, damaged.
  const auto missing = destination()->missing(delivery);
  return missing && missing->found;
}

Seat::Seat(Lane& lane, std::size_t index)
    : lane_(lane),
      index_(index),
      local_(lane.context, lane.source.index,
             lane.local_memory.subspan(index * lane.layout.seat_bytes, lane.layout.seat_bytes)),
      brought_(lane, index) {
  if (lane.flow.shares_slots) {
    lane.free_berths.push_front(&brought_);
  } else {
    berth_ = &brought_;
  }
}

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
  if (berth_ != nullptr) return;
  berth_ = lane_.free_berths.back();
  lane_.free_berths.pop_back();
}

// Where a failed write may still land, only the engine that sent it may write again.
void Seat::endBatch() {
  busy_ = false;
  if (lane_.flow.shares_slots && berth_ != nullptr && berth_->quiet()) {
    lane_.free_berths.push_back(std::exchange(berth_, nullptr));
  }
}

Request Seat::load(const Task& task) {
  if (size_ == flights_.size()) addFlight();
  Slot& remote = berth_->slot(size_, task.op);
  Flight& flight = flights_[size_++];
  flight.task = task;
  flight.remote = &remote;
  flight.carried_over = flight.landed_before = false;

  if (task.op == Request::WRITE) flight.local->write(task.payload(), task.length);
  if (task.doomed) {
    remote.watch(task.length);
  } else if (task.op == Request::READ) {
    remote.write(task.payload(), task.length);
  }
  if (Slot* destination = flight.destination()) {
    destination->open(flight.delivery, task.payload(), task.length);
  }
  // A node may reach its own local buffers, which lie behind those that it serves.
  const bool to_itself = &lane_.source == &lane_.target;
  const auto served = to_itself ? lane_.target.memory : lane_.target.served.memory();
  const std::byte* aim = task.astray ? served.data() + served.size() : remote.data();
  return {.opcode = task.op,
          .source = flight.local->data(),
          .target_offset = reinterpret_cast<std::uint64_t>(aim),
          .length = task.length};
}

void Seat::accepted() { accepted_at_ = engineNow(); }

void Seat::unload() {
  for (; size_ > 0; --size_) {
    Flight& flight = flights_[size_ - 1];
    if (Slot* destination = flight.destination()) destination->close(flight.delivery, false);
  }
  endBatch();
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
  const bool arrived = task.completed() && !task.missing;
  if (flight.landed_before) task.missing.reset();
  lane_.context.history.end(task);

  if (destination == nullptr) {
    flight.remote->watch(task.length);
  } else {
    if (task.missing && !flight.delivery.sealed) destination->disregard(task.length);
    destination->close(flight.delivery, arrived);
    if (task.op == Request::WRITE && !task.completed()) {
      const TimePoint limit = lateWriteLimit(task);
      destination->allowLateWriteUntil(limit);
      if (limit != TimePoint::max()) reclaimAt(*destination, limit);
    }
  }
  if (task.fate == Task::Fate::kRead && local_.state() != Region::State::kAbsent) {
    flight.local->write(task.scrub(), task.length);
  }
}

TimePoint Seat::engineNow() const {
  return lane_.context.history.now() + lane_.context.history.lag();
}

TimePoint Seat::lateWriteLimit(const Task& task) const {
  const bool promised = !lane_.source.tuning.library && !lane_.target.tuning.library;
  return promised && wentByTcpAlone(task, lane_) ? accepted_at_ + task.timeout : TimePoint::max();
}

void Seat::reclaimAt(Slot& slot, TimePoint time) {
  const TimePoint now = engineNow();
  if (now < time) {
    return lane_.context.schedule(lane_.context.history.now() + (time - now),
                                  [this, &slot, time] { reclaimAt(slot, time); });
  }
  slot.reclaimUndefined(Stamp::expired(lane_.target.index), now);
  if (!busy_) endBatch();
}

void Seat::reclaim() {
  if (berth_ != nullptr) berth_->reclaim();
}

bool Seat::mayMeanNextRegistration(const Task& task) const {
  const History& history = lane_.context.history;
  if (lane_.source.tuning.library) return !task.astray && history.now() - task.submitted <= kGrace;
  // A live run's clock gives the order of two calls, but not the time between them.
  const Duration tolerance = history.onRealClock() ? kGrace : kReplacementTolerance;
  return handle.follows && !task.doomed &&
         lane_.target.served.vacated() - task.submitted <= tolerance;
}

void Seat::carryOver() {
  for (std::size_t i = 0; i < size_; ++i) {
    Flight& flight = flights_[i];
    Task& task = flight.task;
    if (task.fate != Task::Fate::kPending || !mayMeanNextRegistration(task)) continue;
    if (task.op == Request::READ) {
      flight.remote->write(task.payload(), task.length);
    } else {
      flight.landed_before |= !task.doomed && !flight.remote->missing(flight.delivery);
      flight.carried_over = true;
      flight.remote->open(flight.delivery, task.payload(), task.length);
    }
    task.doomed = false;
  }
}

void Seat::addFlight() {
  const Place place{.node = lane_.source.index,
                    .lane = lane_.index,
                    .slot = index_ * lane_.flow.batch.high + flights_.size(),
                    .packed = lane_.flow.packs_local};
  const auto [offset, size] = lane_.layout.slot(flights_.size(), place.packed);
  flights_.push_back({.local = &local_.addSlot(place, offset, size)});
}

}  // namespace moonquake::harness
