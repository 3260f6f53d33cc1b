// The exported C functions. Each one checks its pointers, converts its arguments and calls the
// engine.
#include <fmt/core.h>
#include <transfer_engine_c.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "bindings/c/call_guard.h"
#include "bindings/c/graceful_shutdown.h"
#include "bindings/c/polled_batch.h"
#include "bindings/common/nic_report_format.h"
#include "bindings/common/start_arguments.h"
#include "engine/control/segment_name.h"

namespace moonquake::bindings {
namespace {

constexpr int kError = -1;
constexpr int kBatchError = 1;

static_assert(sizeof(transfer_request_t) == 40 && sizeof(transfer_status_t) == 16 &&
              sizeof(nic_load_stat_t) == 80);

Status nullArgumentError(std::string_view what) {
  return Status::InvalidArgument(fmt::format("{} is NULL", what));
}

std::string orEmpty(const char* text) { return text == nullptr ? "" : text; }

MemoryOptions toMemoryOptions(const char* location, bool remote_accessible) {
  MemoryOptions options{.perm = remote_accessible ? kGlobalReadWrite : kLocalReadWrite};
  if (location != nullptr && *location != '\0') options.location = location;
  return options;
}

/// A buffer that is too short is an error, since the caller would take truncated text for the
/// whole.
Status copyOut(const std::string& text, std::string_view what, char* buffer, std::size_t length) {
  if (buffer == nullptr) return nullArgumentError("the buffer");
  if (text.size() >= length) {
    return Status::InvalidArgument(
        fmt::format("{} needs a buffer of {} bytes, not {}", what, text.size() + 1, length));
  }
  std::memcpy(buffer, text.c_str(), text.size() + 1);
  return {};
}

Status checkBufferList(bool is_null, std::size_t count) {
  if (is_null && count > 0) return nullArgumentError("the list");
  if (count <= moonquake::kMaxRegions) return {};
  return Status::InvalidArgument(
      fmt::format("{} buffers is past the limit of {}", count, moonquake::kMaxRegions));
}

Status toNotification(const notify_msg_t& given, Notification& notification) {
  if (given.name == nullptr) return nullArgumentError("the notification's name");
  if (given.msg == nullptr) return nullArgumentError("the notification's message");
  notification = {given.name, given.msg};
  return {};
}

/// The list and its strings share one allocation, so that freeing it does not depend on the count.
notify_msg_t* allocateNotifyList(const std::vector<Notification>& notifications) {
  std::size_t bytes = notifications.size() * sizeof(notify_msg_t);
  for (const auto& [name, msg] : notifications) bytes += name.size() + msg.size() + 2;
  auto* const list = static_cast<notify_msg_t*>(std::malloc(bytes));
  if (list == nullptr) throw std::bad_alloc();
  char* next_string = reinterpret_cast<char*>(list + notifications.size());
  const auto copy = [&next_string](const std::string& text) {
    std::memcpy(next_string, text.c_str(), text.size() + 1);
    return std::exchange(next_string, next_string + text.size() + 1);
  };
  for (std::size_t i = 0; i < notifications.size(); ++i) {
    list[i] = {copy(notifications[i].name), copy(notifications[i].msg)};
  }
  return list;
}

segment_id_t openSegmentByName(const char* function, transfer_engine_t engine, const char* name) {
  segment_id_t id = kError;
  callEngine(function, engine, [&](EngineInstance& instance) {
    return name == nullptr ? nullArgumentError("the name") : instance.segments().open(name, id);
  });
  return id;
}

int submitToBatch(const char* function, transfer_engine_t engine, batch_id_t id,
                  const transfer_request_t* requests, std::size_t count,
                  const notify_msg_t* given) {
  const bool ok = callEngine(function, engine, [&](EngineInstance& instance) {
    if (requests == nullptr && count > 0) return nullArgumentError("the list of requests");
    std::shared_ptr<MultiTargetBatch> batch;
    std::optional<Notification> notification;
    Status status = instance.findBatch(id, batch);
    if (status.ok() && given != nullptr) status = toNotification(*given, notification.emplace());
    return status.ok() ? batch->submit(requests, count, notification ? &*notification : nullptr,
                                       instance.transportHint())
                       : status;
  });
  return ok ? 0 : kBatchError;
}

[[gnu::noinline]] int findAndPoll(const char* function, transfer_engine_t engine, batch_id_t id,
                                  std::size_t task, transfer_status_t* status) {
  // Some callers ignore the return value and read only the status.
  if (status != nullptr) *status = {STATUS_FAILED, 0};
  const bool ok = callEngine(function, engine, [&](EngineInstance& instance) {
    if (status == nullptr) return nullArgumentError("the status");
    std::shared_ptr<MultiTargetBatch> batch;
    CompletedTasks completed;
    Status result = instance.findBatch(id, batch);
    if (result.ok()) result = batch->poll(task, *status, completed);
    if (!result.ok()) return result;
    if (status->status == STATUS_FAILED) warnIfFailed(instance, function, batch->takeFailure(task));
    PolledBatch::remember(engine, id, std::move(batch), completed);
    return result;
  });
  return ok ? 0 : kBatchError;
}

}  // namespace

extern "C" {

transfer_engine_t createTransferEngine(const char* metadata, const char* name, const char* host,
                                       uint64_t port, int auto_discover) {
  const char* const function = __func__;
  transfer_engine_t handle = nullptr;
  catchExceptions(function, [&] {
    std::unique_ptr<EngineAdapter> node;
    const auto config = std::make_shared<Config>();
    Status status = buildConfig({orEmpty(metadata), orEmpty(name), orEmpty(host), port}, *config);
    if (status.ok()) status = EngineAdapter::start(config, {}, node);
    if (status.ok()) {
      handle = EngineInstance::add(
          std::make_shared<EngineInstance>(std::move(node), auto_discover != 0));
    } else {
      printError(function, status.message());
    }
    return status.ok();
  });
  return handle;
}

void destroyTransferEngine(transfer_engine_t engine) {
  const char* const function = __func__;
  catchExceptions(function, [&] {
    const std::shared_ptr<EngineInstance> instance = EngineInstance::find(engine);
    EngineInstance::remove(engine);
    // Other threads may still hold the instance, so this does not rely on its destructor.
    if (instance) shutDownOrPrintError(*instance, function);
    return true;
  });
}

int shutdownTransferEngine(transfer_engine_t engine) {
  const bool ok = callEngine(__func__, engine, [](EngineInstance& instance) {
    return instance.adapter().engine().shutdown();
  });
  return ok ? 0 : kError;
}

void enableGracefulShutdown(transfer_engine_t engine) {
  callEngine(__func__, engine, [](EngineInstance& instance) {
    instance.stopWithProcess();
    return installShutdownHandlers();
  });
}

int discoverTopology(transfer_engine_t engine) {
  const bool ok = callEngine(__func__, engine, [](EngineInstance& instance) {
    TopologyReport ignored;
    return instance.adapter().engine().getTopologyReport(ignored);
  });
  return ok ? 0 : kError;
}

int getNicLoadStats(transfer_engine_t engine, nic_load_stat_t* stats, size_t* count) {
  const std::size_t capacity = count != nullptr ? std::exchange(*count, 0) : 0;
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    if (count == nullptr) return nullArgumentError("the count");
    if (stats == nullptr && capacity > 0) return nullArgumentError("the list");
    std::vector<NicReport> nics;
    Status status = instance.adapter().engine().getNicReports(nics);
    for (std::size_t i = 0; i < std::min(capacity, nics.size()); ++i) {
      stats[i] = {{}, nics[i].inflight_bytes, nics[i].bytes_per_second};
      nics[i].name.copy(stats[i].device_name, sizeof stats[i].device_name - 1);
    }
    *count = nics.size();
    return status;
  });
  return ok ? 0 : kError;
}

int showLinks(transfer_engine_t engine, char* buffer, size_t buffer_length, int json) {
  if (buffer != nullptr && buffer_length > 0) *buffer = '\0';
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    std::vector<NicReport> nics;
    TopologyReport topology;
    Status status = instance.adapter().engine().getNicReports(nics);
    if (status.ok()) status = instance.adapter().engine().getTopologyReport(topology);
    if (!status.ok()) return status;
    return copyOut(json != 0 ? linksAsJson(nics, topology) : linksAsText(nics, topology),
                   "the description", buffer, buffer_length);
  });
  return ok ? 0 : kError;
}

int getLocalIpAndPort(transfer_engine_t engine, char* buffer, size_t buffer_length) {
  // NIXL reads the buffer even if this call fails.
  if (buffer != nullptr && buffer_length > 0) *buffer = '\0';
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    const std::string name = segmentName(instance.adapter().engine().getRpcServerAddress());
    return copyOut(name, name, buffer, buffer_length);
  });
  return ok ? 0 : kError;
}

transport_t installTransport(transfer_engine_t engine, const char* protocol, void** /*args*/) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    return instance.setInstalled(orEmpty(protocol), true);
  });
  return ok ? engine : nullptr;
}

int uninstallTransport(transfer_engine_t engine, const char* protocol) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    return instance.setInstalled(orEmpty(protocol), false);
  });
  return ok ? 0 : kError;
}

segment_id_t openSegment(transfer_engine_t engine, const char* name) {
  return openSegmentByName(__func__, engine, name);
}

segment_id_t openSegmentNoCache(transfer_engine_t engine, const char* name) {
  return openSegmentByName(__func__, engine, name);
}

int closeSegment(transfer_engine_t engine, segment_id_t segment) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    return instance.segments().close(segment);
  });
  return ok ? 0 : kError;
}

int warmupEfaSegment(transfer_engine_t engine, const char* name) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    return name == nullptr ? nullArgumentError("the name") : instance.segments().warmUp(name);
  });
  return ok ? 0 : kError;
}

int removeLocalSegment(transfer_engine_t engine, const char* name) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    if (orEmpty(name).empty()) return Status::InvalidArgument("the name is NULL or empty");
    instance.segments().remove(name);
    return Status();
  });
  return ok ? 0 : kError;
}

int fencePeer(transfer_engine_t engine, const char* name) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    return name == nullptr ? nullArgumentError("the name")
                           : instance.adapter().engine().fencePeer(name);
  });
  return ok ? 0 : kError;
}

int syncSegmentCache(transfer_engine_t engine) {
  const bool ok = callEngine(
      __func__, engine, [](EngineInstance& instance) { return instance.segments().refreshAll(); });
  return ok ? 0 : kError;
}

int registerLocalMemory(transfer_engine_t engine, void* addr, size_t length, const char* location,
                        int remote_accessible) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    const AddressRange range = rangeOf(addr, length);
    return instance.adapter().registerBuffers({&range, 1},
                                              toMemoryOptions(location, remote_accessible != 0));
  });
  return ok ? 0 : kError;
}

int unregisterLocalMemory(transfer_engine_t engine, void* addr) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    return instance.adapter().engine().unregisterLocalMemory(addr);
  });
  return ok ? 0 : kError;
}

int registerLocalMemoryBatch(transfer_engine_t engine, buffer_entry_t* buffers, size_t count,
                             const char* location) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    if (Status status = checkBufferList(buffers == nullptr, count); !status.ok()) return status;
    std::vector<AddressRange> ranges(count);
    for (std::size_t i = 0; i < count; ++i) ranges[i] = rangeOf(buffers[i].addr, buffers[i].length);
    return instance.adapter().registerBuffers(ranges, toMemoryOptions(location, true));
  });
  return ok ? 0 : kError;
}

int unregisterLocalMemoryBatch(transfer_engine_t engine, void** addrs, size_t count) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    if (Status status = checkBufferList(addrs == nullptr, count); !status.ok()) return status;
    std::vector<std::uint64_t> addresses(count);
    for (std::size_t i = 0; i < count; ++i)
      addresses[i] = reinterpret_cast<std::uint64_t>(addrs[i]);
    return instance.adapter().unregisterBuffers(addresses);
  });
  return ok ? 0 : kError;
}

batch_id_t allocateBatchID(transfer_engine_t engine, size_t capacity) {
  batch_id_t id = INVALID_BATCH;
  callEngine(__func__, engine,
             [&](EngineInstance& instance) { return instance.allocateBatch(capacity, id); });
  return id;
}

int freeBatchID(transfer_engine_t engine, batch_id_t batch) {
  const bool ok = callEngine(__func__, engine,
                             [&](EngineInstance& instance) { return instance.freeBatch(batch); });
  return ok ? 0 : kBatchError;
}

int submitTransfer(transfer_engine_t engine, batch_id_t batch, transfer_request_t* requests,
                   size_t count) {
  return submitToBatch(__func__, engine, batch, requests, count, nullptr);
}

int submitTransferWithNotify(transfer_engine_t engine, batch_id_t batch,
                             transfer_request_t* requests, size_t count,
                             notify_msg_t notification) {
  return submitToBatch(__func__, engine, batch, requests, count, &notification);
}

int getTransferStatus(transfer_engine_t engine, batch_id_t batch, size_t task,
                      transfer_status_t* status) {
  PolledBatch* const polled = status != nullptr ? PolledBatch::find(engine, batch) : nullptr;
  if (polled != nullptr && (polled->readCompleted(task, *status) || polled->poll(task, *status)))
    return 0;
  return findAndPoll(__func__, engine, batch, task, status);
}

int genNotifyInEngine(transfer_engine_t engine, uint64_t segment, notify_msg_t notification) {
  const bool ok = callEngine(__func__, engine, [&](EngineInstance& instance) {
    SegmentID target = 0;
    Notification converted;
    Status status = instance.segments().find(static_cast<std::int64_t>(segment), target);
    if (status.ok()) status = toNotification(notification, converted);
    return status.ok() ? instance.adapter().engine().sendNotification(target, converted) : status;
  });
  return ok ? 0 : kError;
}

notify_msg_t* getNotifsFromEngine(transfer_engine_t engine, int* count) {
  notify_msg_t* list = nullptr;
  if (count != nullptr) *count = 0;
  callEngine(__func__, engine, [&](EngineInstance& instance) {
    if (count == nullptr) return nullArgumentError("the count");
    std::vector<Notification> notifications;
    Status status = instance.adapter().engine().receiveNotification(notifications);
    if (!notifications.empty()) list = allocateNotifyList(notifications);
    *count = static_cast<int>(notifications.size());
    return status;
  });
  return list;
}

int freeNotifsMsgBuf(notify_msg_t* notifications, int /*count*/) {
  std::free(notifications);
  return 0;
}

}  // extern "C"
}  // namespace moonquake::bindings
