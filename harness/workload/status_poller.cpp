#include "harness/workload/status_poller.h"

#include "harness/workload/promise_time_bounds.h"

#include <algorithm>
#include <utility>

namespace moonquake::harness {
namespace {

TimePoint overdueAt(const Seat& seat) { return seat.deadline + kGrace + Duration(1); }

}  // namespace

Poller::Poller(App& app, Lane& lane, Link& link, std::function<void(bool)> on_end)
    : app_(app),
      lane_(lane),
      link_(link),
      history_(app.history()),
      on_end_(std::move(on_end)),
      overdue_timer_(app.executor().makeTimer([this] { pollOverdue(); })) {}

BatchID Poller::allocate(Seat& seat) {
  seat.batch = app_.engine().allocateBatch(
      seat, [this, &seat] { app_.post([this, &seat] { poll(seat); }); });
  return seat.batch;
}

void Poller::follow(Seat& seat, const Handle& handle) {
  seat.accepted();
  seat.handle = handle;
  seat.deadline = seat.task(0).deadline;
  wakeAt(overdueAt(seat));
  for (std::size_t i = 0; i < seat.size(); ++i) history_.tell(&Witness::submitted, seat.task(i));
}

void Poller::release(Seat& seat) {
  if (seat.batch == 0) return;
  if (seat.size() > 0) readTasks(seat);
  app_.insist("freeBatch", app_.engine().freeBatch(std::exchange(seat.batch, 0)));
}

void Poller::freeInFlight(Seat& seat) {
  app_.insist("freeBatch", app_.engine().freeBatch(std::exchange(seat.batch, 0)));
  endUnread(seat, Task::Fate::kFreed);
}

bool Poller::probing() const {
  return std::ranges::any_of(lane_.seats,
                             [](Seat& seat) { return seat.busy() && seat.task(0).probe; });
}

void Poller::windUp() {
  for (Seat& seat : lane_.seats) {
    release(seat);
    endUnread(seat, Task::Fate::kKilled);
  }
}

void Poller::abandon() {
  for (Seat& seat : lane_.seats) {
    seat.batch = 0;
    endUnread(seat, Task::Fate::kKilled);
  }
}

void Poller::poll(Seat& seat) {
  if (!seat.busy()) return;
  // No call may overlap a library's `destroyTransferEngine`.
  if (lane_.source.tuning.library && app_.stopping()) return;
  if (lane_.source.tuning.manual_failover) {
    // Here a look at a task would make a failed attempt final, so the tasks wait for the batch.
    TransferStatus batch;
    if (!app_.insist("progressBatch", app_.engine().progressBatch(seat.batch, batch))) return;
    if (!isTerminal(batch.s) && history_.now() < seat.task(0).deadline) return;
  }

  const bool had_pending = seat.hasPendingTask();
  if (!readTasks(seat) || seat.hasPendingTask()) return;
  if (had_pending && lane_.flow.notify) {
    seat.deadline = std::max(seat.deadline, history_.now() + lane_.source.tuning.transfer_timeout);
  }
  readBatch(seat);
}

bool Poller::readTasks(Seat& seat) {
  Status status = app_.engine().readTasks(seat, statuses_);
  if (status.ok() && statuses_.size() != seat.size()) {
    status = Status::InternalError("it gave the wrong number of statuses");
  }
  if (!app_.insist("getTransferStatus", status)) return false;

  for (std::size_t i = 0; i < seat.size(); ++i) {
    const TransferStatusEnum seen = statuses_[i].s;
    history_.tell(&Witness::polled, seat.task(i), seen);
    if (isTerminal(seen) && seat.task(i).fate == Task::Fate::kPending) {
      endTask(seat, i, Task::Fate::kRead, seen);
    }
  }
  return true;
}

void Poller::readBatch(Seat& seat) {
  TransferStatus batch;
  if (!app_.insist("getTransferStatus", app_.engine().getTransferStatus(seat.batch, batch))) return;

  BatchReading reading{
      .lane = lane_.index, .number = seat.number(), .status = batch.s, .deadline = seat.deadline};
  for (std::size_t i = 0; i < seat.size(); ++i) {
    if (!seat.task(i).completed()) reading.failed_task = seat.task(i).number;
  }
  if (lane_.flow.notify && lane_.target.served.stands(seat.task(0).generation)) {
    reading.target_heard = lane_.target.app->collectNotices();
  }
  history_.tell(&Witness::batchRead, reading);
  if (!isTerminal(batch.s)) return;

  endBatch(seat, batch.s);
  // Every other batch is kept, and read once more before its seat is next used.
  if (seat.number() % 2 == 0) release(seat);
  on_end_(batch.s == COMPLETED);
}

void Poller::endTask(Seat& seat, std::size_t index, Task::Fate fate, TransferStatusEnum status) {
  Task& task = seat.task(index);
  task.fate = fate;
  task.status = status;
  task.ended = history_.now();
  task.deadline -= history_.lag() - task.lag;
  task.met_no_memory = lane_.source.tuning.library && task.doomed && !task.astray &&
                       lane_.target.served.generation() == task.generation;
  task.recalled |= fate != Task::Fate::kRead || seat.local().state() != Region::State::kRegistered;
  task.orphaned = app_.stopping();
  if (fate == Task::Fate::kRead) {
    app_.insist("getTaskReport", app_.engine().getTaskReport(seat.batch, index, task.report));
  } else {
    task.report.reason = FailureReason::kCanceled;
  }
  task.handle_current = link_.wasCurrent(task, seat.handle);
  seat.finish(index);
  if (!lane_.flow.notify) conclude(task);

  if (task.probe && task.completed()) lane_.recovered = true;
  link_.onEnded(task, seat.handle);
}

void Poller::endUnread(Seat& seat, Task::Fate fate) {
  for (std::size_t i = 0; i < seat.size(); ++i) {
    if (seat.task(i).fate == Task::Fate::kPending) endTask(seat, i, fate, CANCELED);
  }
  endBatch(seat, CANCELED);
}

void Poller::endBatch(Seat& seat, TransferStatusEnum status) {
  const std::size_t count = lane_.flow.notify && seat.busy() ? seat.size() : 0;
  bool notification_due = true;
  for (std::size_t i = 0; i < count; ++i) notification_due &= seat.task(i).completed();
  for (std::size_t i = 0; i < count; ++i) {
    Task task = seat.task(i);
    if (notification_due) {
      task.status = status;
      task.ended = history_.now();
      task.orphaned = app_.stopping();
      // A batch's status gives no other reason.
      if (status == TIMEOUT) task.report.reason = FailureReason::kTimeout;
      if (status == CANCELED) task.report.reason = FailureReason::kCanceled;
    }
    conclude(task);
  }
  seat.endBatch();
}

void Poller::conclude(const Task& task) {
  if (!task.probe) {
    lane_.last_traffic = history_.now();
    lane_.last_used[task.report.failovers > 0 ? UNSPEC : task.report.transport] = history_.now();
  }
  history_.tell(&Witness::concluded, task);
}

void Poller::pollOverdue() {
  wake_ = TimePoint::max();
  const TimePoint now = history_.now();
  // By index: a poll may end in a submission, which adds a seat.
  for (std::size_t i = 0; i < lane_.seats.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Seat& seat = lane_.seats[i];
    if (now >= overdueAt(seat)) poll(seat);
    if (seat.busy()) wakeAt(now >= overdueAt(seat) ? now + kGrace / 4 : overdueAt(seat));
  }
}

void Poller::wakeAt(TimePoint when) {
  if (when >= wake_) return;
  wake_ = when;
  overdue_timer_->arm(when);
}

}  // namespace moonquake::harness
