#include "harness/workload/batch_buffers.h"

#include <algorithm>
#include <utility>

#include "harness/workload/flow_pair.h"
#include "harness/workload/promise_time_bounds.h"

namespace moonquake::harness {

Slot& TargetSlots::slot(std::size_t task, Request::OpCode op) {
  if (task == slots_.size()) {
    const SlotLayout& layout = flow_pair_.layout;
    const SlotLocation location{.node = flow_pair_.target.index,
                                .flow_pair = flow_pair_.index,
                                .slot = index_ * flow_pair_.flow.batch.high + task,
                                .on_target = true,
                                .shared = flow_pair_.flow.shares_slots,
                                .packed = flow_pair_.flow.packs_remote};
    const SlotLayout::ByteRange range = layout.slot(task, location.packed);
    const std::size_t offset =
        flow_pair_.served_offset + index_ * layout.batch_bytes + range.offset;
    const auto add = [&](std::size_t half) {
      return &flow_pair_.target.served_region.addSlot(location, offset + half * layout.local_bytes,
                                                      range.size);
    };
    ReadWriteSlots& pair = slots_.emplace_back();
    if (flow_pair_.flow.op != FlowOp::kRead) pair.written = add(0);
    if (flow_pair_.flow.op != FlowOp::kWrite) pair.read = add(pair.written == nullptr ? 0 : 1);
  }
  return *(op == Request::WRITE ? slots_[task].written : slots_[task].read);
}

bool TargetSlots::reusable() const {
  return std::ranges::all_of(slots_, [](const ReadWriteSlots& pair) {
    return pair.written == nullptr || pair.written->defined();
  });
}

void TargetSlots::reclaim() {
  for (const ReadWriteSlots& pair : slots_) {
    for (Slot* slot : {pair.written, pair.read}) {
      if (slot != nullptr) slot->wipe(PatternTag::reclaimed(flow_pair_.target.index));
    }
  }
}

namespace {

/// Returns whether the task used only transports on which the target checks a write's expiry.
/// A task whose status was never read has no report, and the report of a task sent by name covers
/// only its last try. For those, only the settings show which transports were possible.
bool usedOnlyStreams(const TaskRecord& task, const FlowPair& flow_pair) {
  const auto is_stream = [&flow_pair](TransportType type) {
    return type == TCP || (type == SHM && !flow_pair.target.settings.exports_slots);
  };
  if (task.state == TaskRecord::State::kStatusRead && !flow_pair.flow.by_name)
    return is_stream(task.report.transport) && task.report.failovers == 0;
  return std::ranges::all_of(usableTransports(flow_pair.source.settings, flow_pair.target.settings),
                             is_stream);
}

}  // namespace

Slot* BatchBuffers::TrackedTask::destination() const {
  if (task.op == Request::READ) return local;
  return task.must_fail ? nullptr : remote;
}

bool BatchBuffers::TrackedTask::isMissingData() const {
  if (destination() == nullptr) return true;
  if (landed_before) return false;
  // Bytes that match no pattern did arrive, but were corrupted.
  const auto missing = destination()->missing(delivery);
  return missing && missing->found;
}

BatchBuffers::BatchBuffers(FlowPair& flow_pair, std::size_t index)
    : flow_pair_(flow_pair),
      index_(index),
      local_(flow_pair.context, flow_pair.source.index,
             flow_pair.local_memory.subspan(index * flow_pair.layout.batch_bytes,
                                            flow_pair.layout.batch_bytes)),
      own_slots_(flow_pair, index) {
  if (flow_pair.flow.shares_slots) {
    flow_pair.slot_pool.push_front(&own_slots_);
  } else {
    target_slots_ = &own_slots_;
  }
}

bool BatchBuffers::hasPendingTask() const {
  for (std::size_t i = 0; i < size_; ++i) {
    if (tasks_[i].task.state == TaskRecord::State::kPending) return true;
  }
  return false;
}

std::optional<std::uint64_t> BatchBuffers::pendingTaskMissingData() const {
  for (std::size_t i = 0; i < size_; ++i) {
    const TrackedTask& tracked = tasks_[i];
    if (tracked.task.state == TaskRecord::State::kPending && tracked.isMissingData())
      return tracked.task.number;
  }
  return std::nullopt;
}

std::optional<DestinationCheck> BatchBuffers::destinationCheck(std::size_t index) const {
  const TrackedTask& tracked = tasks_[index];
  if (tracked.task.state != TaskRecord::State::kPending || tracked.destination() == nullptr ||
      tracked.delivery.wiped)
    return std::nullopt;
  return tracked.destination()->destination(tracked.delivery);
}

void BatchBuffers::beginBatch(std::uint64_t number) {
  number_ = number;
  local_generation_ = local_.generation();
  size_ = 0;
  busy_ = true;
  if (target_slots_ != nullptr) return;
  target_slots_ = flow_pair_.slot_pool.back();
  flow_pair_.slot_pool.pop_back();
}

// Slots in which a failed write may still land stay out of the pool, since only the engine that
// sent that write may write there again.
void BatchBuffers::endBatch() {
  busy_ = false;
  if (!flow_pair_.flow.shares_slots || target_slots_ == nullptr || !target_slots_->reusable())
    return;
  for (std::size_t i = 0; i < size_; ++i) {
    if (outlivesBatch(tasks_[i])) return;
  }
  flow_pair_.slot_pool.push_back(std::exchange(target_slots_, nullptr));
}

Request BatchBuffers::load(const TaskRecord& task) {
  if (size_ == tasks_.size()) addTrackedTask();
  Slot& remote = target_slots_->slot(size_, task.op);
  TrackedTask& tracked = tasks_[size_++];
  tracked.task = task;
  tracked.remote = &remote;
  tracked.carried_over = tracked.landed_before = false;

  if (task.op == Request::WRITE) tracked.local->write(task.payload(), task.length);
  if (task.must_fail) {
    remote.watch(task.length);
  } else if (task.op == Request::READ) {
    remote.write(task.payload(), task.length);
  }
  if (Slot* destination = tracked.destination()) {
    destination->open(tracked.delivery, task.payload(), task.length);
  }
  // A node may access its own local buffers, which follow its served region, so the address must be
  // past those too.
  const bool to_itself = &flow_pair_.source == &flow_pair_.target;
  const auto served =
      to_itself ? flow_pair_.target.memory : flow_pair_.target.served_region.memory();
  const std::byte* target_address =
      task.out_of_range ? served.data() + served.size() : remote.data();
  return {.opcode = task.op,
          .source = tracked.local->data(),
          .target_offset = reinterpret_cast<std::uint64_t>(target_address),
          .length = task.length};
}

void BatchBuffers::onAccepted() { accepted_at_ = engineNow(); }

void BatchBuffers::unload() {
  for (; size_ > 0; --size_) {
    TrackedTask& tracked = tasks_[size_ - 1];
    if (Slot* destination = tracked.destination()) destination->close(tracked.delivery, false);
  }
  endBatch();
}

void BatchBuffers::finish(std::size_t index) {
  TrackedTask& tracked = tasks_[index];
  TaskRecord& task = tracked.task;
  // The tasks of a freed batch may still complete, and their notification may follow.
  if (flow_pair_.flow.notify && task.state != TaskRecord::State::kFreed &&
      tracked.isMissingData()) {
    flow_pair_.ended_missing_data.emplace(number_, task.number);
  }

  Slot* destination = tracked.destination();
  if (task.completed() && destination != nullptr) {
    task.missing = destination->missing(tracked.delivery);
  }
  const bool arrived = task.completed() && !task.missing;
  // An engine that goes on writing to memory that was unregistered has lost no bytes. The slot
  // shows that as a violation of `containment`.
  const bool outlived_target = tracked.delivery.wiped && task.op == Request::WRITE &&
                               !flow_pair_.source.capabilities.tasks_pin_registrations;
  if (tracked.landed_before || outlived_target) task.missing.reset();
  flow_pair_.context.history.recordTaskEnd(task);

  if (destination == nullptr) {
    tracked.remote->watch(task.length);
  } else {
    if (task.missing && !tracked.delivery.wiped) destination->stopWatching(task.length);
    destination->close(tracked.delivery, arrived);
    if (task.op == Request::WRITE && !task.completed()) {
      const TimePoint limit = lateWriteLimit(task);
      destination->allowLateWriteUntil(limit);
      if (limit != TimePoint::max()) reclaimAt(*destination, limit);
    }
  }
  if (task.state == TaskRecord::State::kStatusRead &&
      local_.state() != SlotRegion::State::kUnregistered) {
    tracked.local->write(task.scrub(), task.length);
  }
}

TimePoint BatchBuffers::engineNow() const {
  return flow_pair_.context.history.now() + flow_pair_.context.history.lag();
}

TimePoint BatchBuffers::lateWriteLimit(const TaskRecord& task) const {
  const bool promised = flow_pair_.source.capabilities.expires_tcp_writes &&
                        flow_pair_.target.capabilities.expires_tcp_writes;
  return promised && usedOnlyStreams(task, flow_pair_) ? accepted_at_ + task.timeout
                                                       : TimePoint::max();
}

void BatchBuffers::reclaimAt(Slot& slot, TimePoint time) {
  const TimePoint now = engineNow();
  if (now < time) {
    return flow_pair_.context.schedule(flow_pair_.context.history.now() + (time - now),
                                       [this, &slot, time] { reclaimAt(slot, time); });
  }
  slot.reclaimUndefined(PatternTag::expired(flow_pair_.target.index), now);
  if (!busy_) endBatch();
}

void BatchBuffers::reclaim() {
  if (target_slots_ != nullptr) target_slots_->reclaim();
}

bool BatchBuffers::mayMeanNextRegistration(const TaskRecord& task) const {
  const RunHistory& history = flow_pair_.context.history;
  const EngineCapabilities& engine = flow_pair_.source.capabilities;
  if (!engine.handles_pin_registrations) {
    // A task then names only a peer and an address, so it may be retried on whatever is there.
    return !task.out_of_range &&
           (!engine.tasks_pin_registrations || history.now() - task.submitted <= kDeadlineGrace);
  }
  // A live run's clock gives the order of two calls, but not the real time between them.
  const Duration tolerance = history.onRealClock() ? kDeadlineGrace : kReplacementTolerance;
  return handle.follows_target && !task.must_fail &&
         flow_pair_.target.served_region.lastUnregistered() - task.submitted <= tolerance;
}

bool BatchBuffers::outlivesBatch(const TrackedTask& tracked) const {
  return tracked.task.state == TaskRecord::State::kFreed && tracked.task.op == Request::WRITE &&
         local_.reachable(local_generation_) && mayMeanNextRegistration(tracked.task);
}

void BatchBuffers::carryOver() {
  for (std::size_t i = 0; i < size_; ++i) {
    TrackedTask& tracked = tasks_[i];
    TaskRecord& task = tracked.task;
    if (target_slots_ != nullptr && outlivesBatch(tracked)) {
      tracked.remote->allowLateWrite(task.length);
      tracked.remote->allowLateWriteUntil(lateWriteLimit(task));
    }
    if (task.state != TaskRecord::State::kPending || !mayMeanNextRegistration(task)) continue;
    if (task.op == Request::READ) {
      tracked.remote->write(task.payload(), task.length);
    } else {
      tracked.landed_before |= !task.must_fail && !tracked.remote->missing(tracked.delivery);
      tracked.carried_over = true;
      tracked.remote->open(tracked.delivery, task.payload(), task.length);
    }
    task.must_fail = false;
  }
}

void BatchBuffers::addTrackedTask() {
  const SlotLocation location{.node = flow_pair_.source.index,
                              .flow_pair = flow_pair_.index,
                              .slot = index_ * flow_pair_.flow.batch.high + tasks_.size(),
                              .packed = flow_pair_.flow.packs_local};
  const auto [offset, size] = flow_pair_.layout.slot(tasks_.size(), location.packed);
  tasks_.push_back({.local = &local_.addSlot(location, offset, size)});
}

}  // namespace moonquake::harness
