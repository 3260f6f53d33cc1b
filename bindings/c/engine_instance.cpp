#include "bindings/c/engine_instance.h"

#include <fmt/core.h>
#include <pthread.h>

#include <climits>
#include <mutex>

#include "bindings/common/start_arguments.h"

namespace moonquake::bindings {
namespace {

struct InstanceTable {
  std::mutex mutex;
  std::map<transfer_engine_t, std::shared_ptr<Instance>> instances;
  // No pointer is this high, so none is taken for a handle.
  std::uintptr_t issued = std::uintptr_t{0xA110} << 48;
};

/// Never destroyed, since threads may be in a call while the process exits. A forked child finds it
/// whole and unlocked.
InstanceTable& instanceTable() {
  static auto& table = *new InstanceTable;
  [[maybe_unused]] static const int kWatching = pthread_atfork(
      [] { table.mutex.lock(); }, [] { table.mutex.unlock(); }, [] { table.mutex.unlock(); });
  return table;
}

}  // namespace

transfer_engine_t Instance::add(std::shared_ptr<Instance> instance) {
  InstanceTable& table = instanceTable();
  const std::lock_guard lock(table.mutex);
  auto* const handle = reinterpret_cast<transfer_engine_t>(++table.issued);
  table.instances.emplace(handle, std::move(instance));
  return handle;
}

std::shared_ptr<Instance> Instance::find(transfer_engine_t handle) {
  InstanceTable& table = instanceTable();
  const std::lock_guard lock(table.mutex);
  const auto entry = table.instances.find(handle);
  return entry == table.instances.end() ? nullptr : entry->second;
}

std::vector<std::shared_ptr<Instance>> Instance::all() {
  InstanceTable& table = instanceTable();
  std::vector<std::shared_ptr<Instance>> instances;
  const std::lock_guard lock(table.mutex);
  instances.reserve(table.instances.size());
  for (const auto& [handle, instance] : table.instances) instances.push_back(instance);
  return instances;
}

void Instance::remove(transfer_engine_t handle) {
  const std::shared_ptr<Instance> until_unlocked = find(handle);
  InstanceTable& table = instanceTable();
  const std::lock_guard lock(table.mutex);
  table.instances.erase(handle);
}

Instance::Instance(std::unique_ptr<Node> node, bool auto_discover)
    : node_(std::move(node)), auto_discover_(auto_discover), segments_(*node_) {}

Status Instance::setInstalled(const std::string& protocol, bool installed) {
  TransportType type = UNSPEC;
  if (Status status = parseProtocol(protocol, type); !status.ok()) return status;
  if (!installed) {
    const bool was_installed = (installed_.fetch_and(~maskOf(type)) & maskOf(type)) != 0;
    if (was_installed || auto_discover_) return {};
    return Status::NotFound(protocol + " is not installed");
  }
  if (!node_->enables(type)) {
    return Status::InvalidArgument(fmt::format("the settings disable transports/{}", protocol));
  }
  warnIfRdmaIsMissing(protocol, node_->settings());
  installed_ |= maskOf(type);
  return {};
}

TransportType Instance::hint() const {
  if (auto_discover_) return UNSPEC;
  for (const TransportType type : node_->settings().transport_order) {
    if ((installed_ & maskOf(type)) != 0) return type;
  }
  return UNSPEC;
}

Status Instance::allocateBatch(std::size_t capacity, batch_id_t& id) {
  if (capacity == 0 || capacity > INT_MAX) {
    return Status::InvalidArgument(
        fmt::format("the capacity is {}, which is not between 1 and {}", capacity, INT_MAX));
  }
  const Lock lock(mutex_);
  const batch_id_t next = ++batches_issued_;
  batches_.emplace(next, std::make_shared<TaskBatch>(*node_, segments_, next, capacity));
  id = next;
  return {};
}

Status Instance::findBatch(batch_id_t id, std::shared_ptr<TaskBatch>& batch) const {
  const Lock lock(mutex_);
  const auto entry = batches_.find(id);
  if (entry == batches_.end()) return unknownBatch(id);
  batch = entry->second;
  return {};
}

Status Instance::freeBatch(batch_id_t id) {
  std::shared_ptr<TaskBatch> batch;
  if (Status status = findBatch(id, batch); !status.ok()) return status;
  batch->free();
  const Lock lock(mutex_);
  batches_.erase(id);
  return {};
}

}  // namespace moonquake::bindings
