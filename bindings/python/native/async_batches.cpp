#include "bindings/python/native/async_batches.h"

#include <fmt/core.h>

#include <utility>

namespace moonquake::bindings {

void AsyncBatches::add(BatchID batch) {
  const MutexLock lock(mutex_);
  batches_.insert(batch);
}

Status AsyncBatches::checkKnown(BatchID batch) {
  const MutexLock lock(mutex_);
  if (batches_.contains(batch)) return {};
  return Status::NotFound(
      fmt::format("batch {} is unknown: its end was reported, or it was never submitted", batch));
}

std::optional<Status> AsyncBatches::poll(EngineAdapter& adapter, BatchID batch) {
  if (Status status = checkKnown(batch); !status.ok()) return status;
  if (!adapter.engine().waitTransferCompletion(batch, Duration::zero())) return std::nullopt;
  return waitAndFree(adapter, {batch}, nullptr);
}

Status AsyncBatches::waitAndFree(EngineAdapter& adapter, const std::vector<BatchID>& batches,
                                 const InterruptCheck& interrupted) {
  Status first_error;
  std::set<BatchID> waiting;
  for (const BatchID batch : batches) {
    Status status = checkKnown(batch);
    if (status.ok()) waiting.insert(batch);
    if (first_error.ok()) first_error = std::move(status);
  }
  bool canceled = false;
  const InterruptCheck cancel_all = [&] {
    if (canceled || !interrupted || !interrupted()) return false;
    for (const BatchID batch : waiting) adapter.engine().cancelTransfer(batch);
    return canceled = true;
  };
  for (const BatchID batch : waiting) {
    const Status status = adapter.waitAndFree(batch, cancel_all);
    if (first_error.ok()) first_error = status.withContext(fmt::format("batch {}", batch));
    const MutexLock lock(mutex_);
    batches_.erase(batch);
  }
  return first_error;
}

}  // namespace moonquake::bindings
