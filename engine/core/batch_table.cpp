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
  const BatchID id = ++last_id_;
  auto batch =
      std::make_shared<Batch>(context_, id, capacity, std::move(on_progress), notify_queue_);
  Shard& shard = shardOf(id);
  const MutexLock lock(shard.mutex);
  if (closed_) return 0;
  shard.batches.emplace_hint(shard.batches.end(), id, Entry{std::move(batch)});
  return id;
}

BatchTable::Entry BatchTable::lookUp(BatchID id) const {
  Shard& shard = shardOf(id);
  const MutexLock lock(shard.mutex);
  const auto entry = shard.batches.find(id);
  return entry == shard.batches.end() ? Entry{} : entry->second;
}

std::shared_ptr<Batch> BatchTable::find(BatchID id) const {
  Entry entry = lookUp(id);
  return entry.freed ? nullptr : std::move(entry.batch);
}

Status BatchTable::free(BatchID id) {
  std::shared_ptr<Batch> batch;
  {
    Shard& shard = shardOf(id);
    const MutexLock lock(shard.mutex);
    const auto entry = shard.batches.find(id);
    if (entry == shard.batches.end() || std::exchange(entry->second.freed, true))
      return noSuchBatch(id);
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
  Shard& shard = shardOf(id);
  const MutexLock lock(shard.mutex);
  shard.batches.erase(id);
}

void BatchTable::onSignal(BatchID id) {
  const std::shared_ptr<Batch> batch = lookUp(id).batch;
  if (!batch) return;
  const BatchProgressSignal::ActionMask actions = batch->progressSignal().takeActions();
  if ((actions & BatchProgressSignal::kPoll) != 0) step(id, *batch);
  if ((actions & BatchProgressSignal::kWake) != 0) batch->progressSignal().wake();
  if ((actions & BatchProgressSignal::kCallback) != 0) batch->queueCallback();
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
  for (Shard& shard : shards_) {
    const MutexLock lock(shard.mutex);
    for (const auto& [id, entry] : shard.batches) all.emplace_back(id, entry.batch);
  }
  std::ranges::sort(all);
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
  closed_ = true;
  const auto all = allBatches();
  for (const auto& [id, batch] : all) batch->cancelForShutdown();
  if (!uninstall()) return;
  for (const auto& [id, batch] : all) batch->closeForShutdown();
}

}  // namespace moonquake
