#include "harness/live/node/callers/shared_batch.h"

#include <chrono>
#include <optional>
#include <tuple>

#include "harness/live/node/callers/caller_notifications.h"

namespace moonquake::live {

Request drawRead(Random& random, const CallerTarget& target) {
  using namespace std::chrono_literals;
  return {.target_id = target.handle,
          .target_offset = target.address,
          .length = target.length,
          .timeout = random.oneOf<Duration>({100us, 1ms, 5ms, 20ms, 20ms, 20ms}),
          .transport_hint = random.oneOf({UNSPEC, UNSPEC, UNSPEC, UNSPEC, RDMA, TCP})};
}

void SharedBatch::submit(Random& random) {
  std::vector<Request> requests;
  bool may_notify = true;
  for (int left = random.oneOf({1, 1, 2}); left > 0; --left) {
    const std::optional<CallerTarget> target = handles_.pickTarget(random);
    if (!target) return;
    Request& request = requests.emplace_back(drawRead(random, *target));
    if (target->writable() && random.percent(60)) request.opcode = Request::WRITE;
    request.source = buffers_.pick(random);
    may_notify &= target->of_callers;
  }
  TransferEngine& engine = context_.engine();
  const auto submit_to = [&](BatchID batch) {
    return may_notify && random.percent(25)
               ? engine.submitTransfer(batch, requests, CallerNotifications::make(random))
               : engine.submitTransfer(batch, requests);
  };
  const BatchID batch = batch_;
  const Status::Code code = submit_to(batch).code();
  if (code != Status::Code::kTooManyRequests && code != Status::Code::kNotFound) return;
  pollTasks(batch);
  if (batch_ == batch) replace(random);
  std::ignore = submit_to(batch_);
}

void SharedBatch::poll(Random& random) {
  TransferEngine& engine = context_.engine();
  const BatchID batch = batch_;
  TransferStatus status;
  TaskReport report;
  switch (random.below(6)) {
    case 0:
      std::ignore = engine.getTransferStatus(batch, random.below(kCapacity), status);
      break;
    case 1:
      std::ignore = engine.getTaskReport(batch, random.below(kCapacity), report);
      break;
    case 2:
      std::ignore = engine.progressBatch(batch, status);
      break;
    case 3:
      std::ignore = engine.waitTransferCompletion(batch, std::chrono::microseconds(200));
      break;
    case 4:
      return engine.notifyBatchMaybeReady(batch);
    default:
      break;
  }
  pollTasks(batch);
}

void SharedBatch::cancel(Random& random) {
  TransferEngine& engine = context_.engine();
  std::ignore = random.percent(50) ? engine.cancelTransfer(batch_)
                                   : engine.cancelTransfer(batch_, random.below(kCapacity));
}

void SharedBatch::replace(Random& random) {
  free(batch_);
  // Some batches are also polled from their callback, on one of the engine's threads.
  const Closure on_progress = random.percent(40) ? [this] { pollTasks(batch_); } : Closure();
  const BatchID next = context_.engine().allocateBatch(kCapacity, on_progress);
  if (next != 0) context_.expectNew("allocateBatch", next);
  free(batch_.exchange(next));
}

void SharedBatch::free(BatchID batch) {
  if (!context_.engine().freeBatch(batch).ok()) return;
  const std::scoped_lock lock(mutex_);
  if (!freed_.insert(batch).second) context_.breach("freeBatch", "it freed one batch twice");
}

void SharedBatch::pollTasks(BatchID batch) {
  std::vector<TransferStatus> tasks;
  if (!context_.engine().getTransferStatus(batch, tasks).ok()) return;
  if (tasks.size() > kCapacity)
    context_.breach("submitTransfer", "a batch took more tasks than its capacity");
  const std::scoped_lock lock(mutex_);
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    const TransferStatusEnum status = tasks[task].s;
    if (isTerminal(status) &&
        terminal_statuses_.try_emplace({batch, task}, status).first->second != status) {
      context_.breach("getTransferStatus", "a task's terminal status changed");
    }
  }
}

}  // namespace moonquake::live
