#include "harness/workload/flow_sender.h"

#include "harness/workload/promise_time_bounds.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace moonquake::harness {
namespace {

// After a failure, so that tasks which fail at once are not submitted for ever at one instant.
constexpr Duration kPause = std::chrono::milliseconds(1);
constexpr Duration kLongestPause = std::chrono::milliseconds(10);
constexpr Duration kProbeEvery = std::chrono::milliseconds(20);

}  // namespace

Sender::Sender(App& app, Lane& lane)
    : app_(app),
      lane_(lane),
      history_(app.history()),
      link_(app, lane, [this] { feed(); }),
      poller_(app, lane, link_, [this](bool completed) { batchEnded(completed); }),
      tick_timer_(app.executor().makeTimer([this] { tick(); })),
      pause_timer_(app.executor().makeTimer([this] {
        paused_ = false;
        lag_ = history_.lag();
        feed();
      })),
      probe_timeout_(kRecoveryTime + queueingTime(history_.scenario())) {
  // The ticks of the time in which the node was down are lost.
  while (lane_.flow.interval && lane_.next_tick < std::min(history_.now(), lane_.stop)) {
    lane_.next_tick += draw(lane_.timing, *lane_.flow.interval);
  }
  armTick();
}

void Sender::armTick() {
  tick_timer_->arm(lane_.next_tick < lane_.stop ? lane_.next_tick : history_.healing());
}

void Sender::tick() {
  const TimePoint now = history_.now();
  dropOwedTick();
  if (now >= history_.healing()) {
    blockage_.end();
    owed_probe_ = !lane_.recovered && now <= history_.healing() + kRecoveryTime;
    if (owed_probe_) tick_timer_->arm(now + kProbeEvery);
  } else if (lane_.flow.interval) {
    while (lane_.next_tick <= now) lane_.next_tick += draw(lane_.timing, *lane_.flow.interval);
    if (now < lane_.stop) owed_tick_ = now;
    armTick();
  } else {
    tick_timer_->arm(history_.healing());
  }
  feed();
}

void Sender::feed() {
  while (!app_.stopping() && !paused_) {
    if (!link_.ready()) {
      if (isDue()) blockage_.begin();
      return;
    }
    const bool wanted = wantsBatch();
    const bool sent = wanted && submitBatch();
    if (sent || !wanted) blockage_.end();
    blockage_.markOpened();
    if (!sent) return;
  }
}

bool Sender::isDue() const {
  const TimePoint now = history_.now();
  return now < lane_.stop &&
         (lane_.flow.interval ? owed_tick_.has_value() : now >= lane_.next_tick);
}

bool Sender::wantsBatch() {
  if (history_.now() >= lane_.stop) dropOwedTick();
  if (history_.now() >= history_.healing()) {
    return std::exchange(owed_probe_, false) && !lane_.recovered && !poller_.probing();
  }
  const bool due = isDue();
  owed_tick_.reset();
  return due && lane_.busySeats() < draw(lane_.shapes, lane_.flow.inflight);
}

void Sender::dropOwedTick() {
  if (const auto due = std::exchange(owed_tick_, std::nullopt)) blockage_.dropTick(*due);
}

void Sender::holdBack() {
  if (history_.now() >= lane_.stop) return;
  blockage_.markOpened();
  blockage_.begin();
  if (!lane_.flow.interval) return;
  blockage_.dropTick(history_.now());
  if (lane_.next_tick >= lane_.stop) blockage_.end();
}

void Sender::abandon() {
  blockage_.end();
  poller_.abandon();
}

bool Sender::submitBatch() {
  Seat* seat = lane_.freeSeat();
  if (seat == nullptr) {
    holdBack();
    return false;
  }
  poller_.release(*seat);
  SlotContext& memory = lane_.context;
  const std::size_t new_bytes = seat->number() == 0 ? 2 * lane_.layout.seat_bytes : 0;
  memory.exhausted |= memory.bytes_in_use + new_bytes > memory.max_bytes_in_use;
  if (memory.exhausted) return false;
  if (!app_.ensureRegistered(seat->local(), kLocalReadWrite)) {
    holdBack();
    pause(kPause);
    return false;
  }

  const bool probe = history_.now() >= history_.healing();
  const bool traced = !probe && !lane_.unreplayed.empty();
  std::size_t count = probe ? 1 : draw(lane_.shapes, lane_.flow.batch);
  if (traced) count = lane_.nextRequest(count);
  std::optional<Duration> timeout;
  if (lane_.flow.timeout) timeout = draw(lane_.shapes, *lane_.flow.timeout);
  if (probe && !lane_.source.tuning.library) timeout = probe_timeout_;
  seat->beginBatch(++lane_.batches);
  requests_.clear();
  for (std::size_t i = 0; i < count; ++i) {
    const Task task = drawTask(probe, timeout.value_or(lane_.source.tuning.transfer_timeout),
                               traced ? &lane_.unreplayed[i] : nullptr);
    Request& request = requests_.emplace_back(seat->load(task));
    request.priority = lane_.flow.priority;
    request.transport_hint = lane_.flow.hint;
    request.target_id = link_.handle()->id;
    if (timeout) request.timeout = *timeout;
  }

  const BatchID batch = poller_.allocate(*seat);
  const Status status =
      lane_.flow.notify
          ? app_.engine().submitTransfer(
                batch, requests_, {std::to_string(lane_.index), std::to_string(seat->number())})
          : app_.engine().submitTransfer(batch, requests_);
  if (status.ok()) {
    poller_.follow(*seat, *link_.handle());
    if (traced) {
      lane_.replayed(count);
      armTick();
    }
    return true;
  }

  const bool deserved = seat->task(0).astray && status.code() == Status::Code::kInvalidArgument;
  if (status.code() == Status::Code::kTooManyRequests) {
    // A flow that has no ticks to lose, and other batches in flight, is merely slowed.
    if (lane_.flow.interval || lane_.busySeats() == 1) holdBack();
  } else if (!deserved) {
    app_.insist("submitTransfer", status);
  }
  seat->unload();
  poller_.release(*seat);
  pause(kPause);
  return false;
}

Task Sender::drawTask(bool probe, Duration timeout, const TracedTask* traced) {
  const Flow& flow = lane_.flow;
  Task task{.lane = lane_.index, .number = ++lane_.tasks, .probe = probe};
  const bool reads =
      flow.op == FlowOp::kMixed ? lane_.shapes.chance(0.5) : flow.op == FlowOp::kRead;
  task.op = reads ? Request::READ : Request::WRITE;
  task.length = draw(lane_.shapes, flow.size);
  if (traced != nullptr) {
    task.op = traced->op;
    task.length = traced->length;
  }
  task.submitted = history_.now();
  task.lag = history_.lag();
  task.timeout = timeout;
  task.deadline = task.submitted + task.timeout;
  task.generation = link_.generation();
  task.fenced = lane_.fences_ended > link_.handle()->fences;
  task.astray = std::exchange(misaims_, false) && !probe;
  if (task.astray) lane_.last_astray = task.submitted;
  task.doomed = task.astray || task.fenced || !lane_.target.served.reachable(task.generation);
  return task;
}

void Sender::batchEnded(bool completed) {
  // At `rate: max` a live run is never idle, and its clock would never catch up by itself.
  const Duration behind = history_.lag() - lag_;
  if (!completed) {
    pause(kPause);
  } else if (!paused_ && behind > kPause) {
    pause(std::min(behind, kLongestPause));
  }
  feed();
}

void Sender::pause(Duration time) {
  if (lane_.flow.interval) return;
  paused_ = true;
  pause_timer_->arm(history_.now() + time);
}

std::size_t Sender::cancelBatches() {
  std::size_t count = 0;
  for (Seat& seat : lane_.seats) {
    if (!seat.hasPendingTask()) continue;
    for (std::size_t i = 0; i < seat.size(); ++i) seat.task(i).recalled = true;
    app_.insist("cancelTransfer", app_.engine().cancelTransfer(seat.batch));
    ++count;
  }
  return count;
}

std::size_t Sender::freeBatches() {
  std::size_t count = 0;
  for (Seat& seat : lane_.seats) {
    if (!seat.hasPendingTask()) continue;
    poller_.freeInFlight(seat);
    // With no terminal status to wait for, only this gives the buffers back.
    if (seat.local().state() == Region::State::kRegistered) app_.withdraw(seat.local());
    ++count;
  }
  if (count > 0) app_.post([this] { feed(); });
  return count;
}

}  // namespace moonquake::harness
