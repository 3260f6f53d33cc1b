#include "engine/core/batch_table.h"

#include <algorithm>

namespace moonquake {
namespace {

// A scan visits every batch, so deadlines that are close together share one scan.
constexpr Duration kMinScanInterval = std::chrono::milliseconds(5);

}  // namespace

BatchTable::BatchTable(const BatchContext& context, Executor& driver)
    : context_(context),
      driver_(driver),
      notify_queue_(std::make_shared<BatchWakeupQueue>(
          [this](BatchID id) { driver_.post(lifetime_.guard([this, id] { onSignal(id); })); })),
      timer_(driver.makeTimer([this] { scanDeadlines(); })) {}

BatchID BatchTable::allocate(std::size_t capacity, Closure on_progress) {
  const MutexLock lock(mutex_);
  if (closed_) return 0;
  const BatchID id = ++last_id_;
  batches_.emplace_hint(batches_.end(), id,
                        Entry{std::make_shared<Batch>(context_, id, capacity,
                                                      std::move(on_progress), notify_queue_)});
  return id;
}

std::shared_ptr<Batch> BatchTable::find(BatchID id) const {
  const MutexLock lock(mutex_);
  const auto entry = batches_.find(id);
  return entry == batches_.end() || entry->second.freed ? nullptr : entry->second.batch;
}

Status BatchTable::free(BatchID id) {
  std::shared_ptr<Batch> batch;
  {
    const MutexLock lock(mutex_);
    const auto entry = batches_.find(id);
    if (entry == batches_.end() || std::exchange(entry->second.freed, true)) return noSuchBatch(id);
    batch = entry->second.batch;
  }
  if (batch->free()) {
    erase(id);
  } else {
    batch->progressSignal().signal(BatchProgressSignal::kPoll);
  }
  return {};
}

void BatchTable::drive(BatchID id) const {
  if (const std::shared_ptr<Batch> batch = find(id)) batch->progressSignal().startDriver();
}

void BatchTable::erase(BatchID id) {
  // The caller holds a reference to the batch, so the user's callback is not destroyed under this
  // lock.
  const MutexLock lock(mutex_);
  batches_.erase(id);
}

void BatchTable::onSignal(BatchID id) {
  std::shared_ptr<Batch> batch;
  {
    const MutexLock lock(mutex_);
    const auto entry = batches_.find(id);
    if (entry == batches_.end()) return;
    batch = entry->second.batch;
  }
  const BatchProgressSignal::ActionMask actions = batch->progressSignal().takeActions();
  if ((actions & BatchProgressSignal::kPoll) != 0) step(id, *batch);
  if ((actions & BatchProgressSignal::kWake) != 0) batch->progressSignal().wake();
  if ((actions & BatchProgressSignal::kCallback) != 0) batch->runCallback();
}

void BatchTable::step(BatchID id, Batch& batch) {
  if (batch.step()) return erase(id);
  scheduleScan(batch);
}

void BatchTable::scheduleScan(const Batch& batch) {
  const TimePoint due = batch.nextDue();
  TimePoint planned = next_scan_;
  do {
    if (due >= planned) return;
  } while (!next_scan_.compare_exchange_weak(planned, due));
  driver_.post(lifetime_.guard([this] {
    const TimePoint next = next_scan_;
    if (next != TimePoint::max()) timer_->arm(std::max(next, last_scan_ + kMinScanInterval));
  }));
}

std::vector<std::pair<BatchID, std::shared_ptr<Batch>>> BatchTable::allBatches() const {
  std::vector<std::pair<BatchID, std::shared_ptr<Batch>>> all;
  const MutexLock lock(mutex_);
  all.reserve(batches_.size());
  for (const auto& [id, entry] : batches_) all.emplace_back(id, entry.batch);
  return all;
}

void BatchTable::scanDeadlines() {
  last_scan_ = context_.runtime.env.now();
  next_scan_ = TimePoint::max();
  for (const auto& [id, batch] : allBatches()) {
    if (batch->nextDue() <= last_scan_) {
      step(id, *batch);
    } else {
      scheduleScan(*batch);
    }
  }
}

void BatchTable::close(const std::function<bool()>& uninstall) {
  {
    const MutexLock lock(mutex_);
    closed_ = true;
  }
  const auto all = allBatches();
  for (const auto& [id, batch] : all) batch->cancelForShutdown();
  if (!uninstall()) return;
  for (const auto& [id, batch] : all) batch->closeForShutdown();
}

}  // namespace moonquake
