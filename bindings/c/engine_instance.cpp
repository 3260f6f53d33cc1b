#include "bindings/c/engine_instance.h"

#include <fmt/core.h>
#include <pthread.h>

#include <climits>
#include <mutex>

#include "bindings/common/start_arguments.h"

namespace moonquake::bindings {
namespace {

struct EngineInstanceTable {
  std::mutex mutex;
  std::map<transfer_engine_t, std::shared_ptr<EngineInstance>> instances;
  // Handles start above any valid pointer, so that a stray pointer is never taken for one.
  std::uintptr_t last_handle = std::uintptr_t{0xA110} << 48;
};

/// The table is never destroyed, since threads may be in a call while the process exits. A forked
/// child finds it consistent and unlocked.
EngineInstanceTable& instanceTable() {
  static auto& table = *new EngineInstanceTable;
  [[maybe_unused]] static const int kAtforkResult = pthread_atfork(
      [] { table.mutex.lock(); }, [] { table.mutex.unlock(); }, [] { table.mutex.unlock(); });
  return table;
}

}  // namespace

transfer_engine_t EngineInstance::add(std::shared_ptr<EngineInstance> instance) {
  EngineInstanceTable& table = instanceTable();
  const std::lock_guard lock(table.mutex);
  auto* const handle = reinterpret_cast<transfer_engine_t>(++table.last_handle);
  table.instances.emplace(handle, std::move(instance));
  return handle;
}

std::shared_ptr<EngineInstance> EngineInstance::find(transfer_engine_t handle) {
  EngineInstanceTable& table = instanceTable();
  const std::lock_guard lock(table.mutex);
  const auto entry = table.instances.find(handle);
  return entry == table.instances.end() ? nullptr : entry->second;
}

std::vector<std::shared_ptr<EngineInstance>> EngineInstance::all() {
  EngineInstanceTable& table = instanceTable();
  std::vector<std::shared_ptr<EngineInstance>> instances;
  const std::lock_guard lock(table.mutex);
  instances.reserve(table.instances.size());
  for (const auto& [handle, instance] : table.instances) instances.push_back(instance);
  return instances;
}

void EngineInstance::remove(transfer_engine_t handle) {
  // This reference keeps the instance's destructor from running under the table's lock.
  const std::shared_ptr<EngineInstance> keep_alive = find(handle);
  EngineInstanceTable& table = instanceTable();
  const std::lock_guard lock(table.mutex);
  table.instances.erase(handle);
}

EngineInstance::EngineInstance(std::unique_ptr<EngineAdapter> adapter, bool auto_discover)
    : adapter_(std::move(adapter)), auto_discover_(auto_discover), segments_(*adapter_) {}

EngineInstance::~EngineInstance() {
  // In a forked child a batch's lock may be held forever, and no thread remembers a batch.
  if (!adapter_->checkNotForked().ok()) return;
  for (const auto& [id, batch] : batches_) batch->close();
}

Status EngineInstance::setInstalled(const std::string& protocol, bool installed) {
  TransportType type = UNSPEC;
  if (Status status = parseProtocol(protocol, type); !status.ok()) return status;
  if (!installed) {
    const bool was_installed = (installed_.fetch_and(~maskOf(type)) & maskOf(type)) != 0;
    if (was_installed || auto_discover_) return {};
    return Status::NotFound(protocol + " is not installed");
  }
  if (!adapter_->isEnabled(type)) {
    return Status::InvalidArgument(fmt::format("the settings disable transports/{}", protocol));
  }
  warnIfRdmaIsMissing(protocol, adapter_->settings());
  installed_ |= maskOf(type);
  return {};
}

TransportType EngineInstance::transportHint() const {
  if (auto_discover_) return UNSPEC;
  for (const TransportType type : adapter_->settings().transport_order) {
    if ((installed_ & maskOf(type)) != 0) return type;
  }
  return UNSPEC;
}

Status EngineInstance::allocateBatch(std::size_t capacity, batch_id_t& id) {
  if (capacity == 0 || capacity > INT_MAX) {
    return Status::InvalidArgument(
        fmt::format("the capacity is {}, which is not between 1 and {}", capacity, INT_MAX));
  }
  const MutexLock lock(mutex_);
  const batch_id_t next = ++last_batch_id_;
  batches_.emplace(next, std::make_shared<MultiTargetBatch>(*adapter_, segments_, next, capacity));
  id = next;
  return {};
}

Status EngineInstance::findBatch(batch_id_t id, std::shared_ptr<MultiTargetBatch>& batch) const {
  const MutexLock lock(mutex_);
  const auto entry = batches_.find(id);
  if (entry == batches_.end()) return unknownBatch(id);
  batch = entry->second;
  return {};
}

Status EngineInstance::freeBatch(batch_id_t id) {
  std::shared_ptr<MultiTargetBatch> batch;
  if (Status status = findBatch(id, batch); !status.ok()) return status;
  batch->free();
  const MutexLock lock(mutex_);
  batches_.erase(id);
  return {};
}

}  // namespace moonquake::bindings
