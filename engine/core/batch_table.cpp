#include "engine/core/batch_table.h"

#include <algorithm>

namespace moonquake {
namespace {

// A sweep looks at every batch, so deadlines that are close together share one.
constexpr Duration kSweepSpacing = std::chrono::milliseconds(5);

}  // namespace

BatchTable::BatchTable(const BatchContext& context, Executor& driver)
    : context_(context),
      driver_(driver),
      wire_(std::make_shared<BellWire>(
          [this](BatchID id) { driver_.post(lifetime_.guard([this, id] { answer(id); })); })),
      timer_(driver.makeTimer([this] { sweep(); })) {}

BatchID BatchTable::allocate(std::size_t capacity, Closure on_progress) {
  const Lock lock(mutex_);
  if (closed_) return 0;
  const BatchID id = ++ids_issued_;
  batches_.emplace_hint(
      batches_.end(), id,
      Entry{std::make_shared<Batch>(context_, id, capacity, std::move(on_progress), wire_)});
  return id;
}

std::shared_ptr<Batch> BatchTable::find(BatchID id) const {
  const Lock lock(mutex_);
  const auto entry = batches_.find(id);
  return entry == batches_.end() || entry->second.freed ? nullptr : entry->second.batch;
}

Status BatchTable::free(BatchID id) {
  std::shared_ptr<Batch> batch;
  {
    const Lock lock(mutex_);
    const auto entry = batches_.find(id);
    if (entry == batches_.end() || std::exchange(entry->second.freed, true)) return noSuchBatch(id);
    batch = entry->second.batch;
  }
  if (batch->free()) {
    erase(id);
  } else {
    batch->doorbell().ring(Doorbell::kStep);
  }
  return {};
}

void BatchTable::erase(BatchID id) {
  // The caller holds the batch, so the user's callback is not destroyed under this lock.
  const Lock lock(mutex_);
  batches_.erase(id);
}

void BatchTable::answer(BatchID id) {
  std::shared_ptr<Batch> batch;
  {
    const Lock lock(mutex_);
    const auto entry = batches_.find(id);
    if (entry == batches_.end()) return;
    batch = entry->second.batch;
  }
  const Doorbell::Errands errands = batch->doorbell().answer();
  if ((errands & Doorbell::kStep) != 0) step(id, *batch);
  if ((errands & Doorbell::kWake) != 0) batch->doorbell().wake();
  if ((errands & Doorbell::kTell) != 0) batch->tell();
}

void BatchTable::step(BatchID id, Batch& batch) {
  if (batch.step()) return erase(id);
  watch(batch);
}

void BatchTable::watch(const Batch& batch) {
  const TimePoint due = batch.due();
  TimePoint planned = next_sweep_;
  do {
    if (due >= planned) return;
  } while (!next_sweep_.compare_exchange_weak(planned, due));
  driver_.post(lifetime_.guard([this] {
    const TimePoint next = next_sweep_;
    if (next != TimePoint::max()) timer_->arm(std::max(next, last_sweep_ + kSweepSpacing));
  }));
}

std::vector<std::pair<BatchID, std::shared_ptr<Batch>>> BatchTable::snapshot() const {
  std::vector<std::pair<BatchID, std::shared_ptr<Batch>>> all;
  const Lock lock(mutex_);
  all.reserve(batches_.size());
  for (const auto& [id, entry] : batches_) all.emplace_back(id, entry.batch);
  return all;
}

void BatchTable::sweep() {
  last_sweep_ = context_.runtime.env.now();
  next_sweep_ = TimePoint::max();
  for (const auto& [id, batch] : snapshot()) {
    if (batch->due() <= last_sweep_) {
      step(id, *batch);
    } else {
      watch(*batch);
    }
  }
}

void BatchTable::close(const std::function<bool()>& uninstall) {
  {
    const Lock lock(mutex_);
    closed_ = true;
  }
  const auto all = snapshot();
  for (const auto& [id, batch] : all) batch->cancelForShutdown();
  if (!uninstall()) return;
  for (const auto& [id, batch] : all) batch->closeForShutdown();
}

}  // namespace moonquake
