// The public front: each method checks what it can, and hands over to one part.
#include <moonquake/engine.h>

#include <limits>

#include "engine/control/names.h"
#include "engine/core/locator.h"
#include "engine/core/parts.h"
#include "engine/util/await.h"

namespace moonquake {
namespace {

Status withBatch(auto& parts, BatchID id, auto call) {
  if (Status status = parts.checkProcess(); !status.ok()) return status;
  const std::shared_ptr<Batch> batch = parts.batches.find(id);
  return batch ? call(*batch) : noSuchBatch(id);
}

Status submit(auto& parts, BatchID id, const std::vector<Request>& requests,
              const Notification* notification) {
  return withBatch(parts, id, [&](Batch& batch) {
    Status status = batch.submit(requests, notification);
    parts.batches.watch(batch);
    return status;
  });
}

/// A caller that does not care how a call ends may give no callback.
template <typename... Arguments>
void allowNone(std::function<void(Arguments...)>& callback) {
  if (!callback) callback = [](const Arguments&...) {};
}

}  // namespace

TransferEngine::TransferEngine(const std::shared_ptr<Config>& config, EngineOptions options)
    : parts_(std::make_unique<Parts>(config, std::move(options))) {}

TransferEngine::~TransferEngine() {
  if (parts_->checkProcess().ok()) {
    parts_->stop();
  } else {
    // To destroy a copy that `fork` made would close the parent's QPs.
    [[maybe_unused]] const Parts* abandoned = parts_.release();
  }
}

bool TransferEngine::available() const { return parts_->checkAvailable().ok(); }
Status TransferEngine::startStatus() const { return parts_->start_status; }
std::string TransferEngine::getSegmentName() const { return parts_->runtime.name; }
Address TransferEngine::getRpcServerAddress() const { return parts_->listening; }

MetricsReader TransferEngine::metricsReader() const {
  return [counters = parts_->counters] { return counters->read(); };
}

Status TransferEngine::shutdown() {
  return await(*parts_->env, [this](auto done) { shutdown(std::move(done)); });
}

void TransferEngine::shutdown(StatusCallback done) {
  allowNone(done);
  parts_->shutDown(std::move(done));
}

Status TransferEngine::openSegment(SegmentID& handle, const std::string& name) {
  return await(*parts_->env, [&](auto done) {
    openSegment(name, [&handle, done](const Status& status, SegmentID id) {
      if (status.ok()) handle = id;
      done(status);
    });
  });
}

void TransferEngine::openSegment(const std::string& name, OpenCallback done) {
  allowNone(done);
  if (Status status = parts_->checkAvailable(); !status.ok()) {
    return parts_->onExecutor([done](const Status& error) { done(error, 0); })(status);
  }
  parts_->segments.open(name, std::move(done));
}

Status TransferEngine::closeSegment(SegmentID handle) {
  if (Status status = parts_->checkProcess(); !status.ok()) return status;
  return parts_->segments.close(handle);
}

Status TransferEngine::getSegmentInfo(SegmentID handle, SegmentInfo& info) {
  if (Status status = parts_->checkProcess(); !status.ok()) return status;
  return parts_->segments.info(handle, info);
}

Status TransferEngine::fencePeer(const std::string& peer_name) {
  return await(*parts_->env, [&](auto done) { fencePeer(peer_name, std::move(done)); });
}

void TransferEngine::fencePeer(const std::string& peer_name, StatusCallback done) {
  allowNone(done);
  done = parts_->onExecutor(std::move(done));
  Address address;
  Status status = parts_->checkAvailable();
  const bool by_address = parts_->settings.store.type == StoreType::kNone;
  if (status.ok())
    status = by_address ? parseSegmentName(peer_name, address) : checkName(peer_name);
  if (!status.ok()) return done(status);
  parts_->fence(by_address ? segmentName(address) : peer_name, std::move(done));
}

Status TransferEngine::allocateLocalMemory(void** addr, std::size_t size,
                                           const std::string& location) {
  if (Status status = parts_->checkProcess(); !status.ok()) return status;
  return parts_->allocator.allocate(addr, size, location);
}

Status TransferEngine::freeLocalMemory(void* addr) {
  if (Status status = parts_->checkProcess(); !status.ok()) return status;
  return parts_->allocator.free(addr);
}

Status TransferEngine::registerLocalMemory(void* addr, std::size_t size, Permission perm) {
  return registerLocalMemory(addr, size, MemoryOptions{.perm = perm});
}

Status TransferEngine::registerLocalMemory(void* addr, std::size_t size,
                                           const MemoryOptions& options) {
  if (Status status = parts_->checkAvailable(); !status.ok()) return status;
  MemoryOptions located = options;
  const Status status = locateMemory(parts_->runtime, rangeOf(addr, size), located.location);
  return status.ok() ? parts_->registry.add(rangeOf(addr, size), located) : status;
}

Status TransferEngine::unregisterLocalMemory(void* addr, std::size_t size) {
  if (Status status = parts_->checkProcess(); !status.ok()) return status;
  return await(*parts_->env,
               [&](auto done) { parts_->registry.remove(rangeOf(addr, size), std::move(done)); });
}

void TransferEngine::unregisterLocalMemory(void* addr, std::size_t size, StatusCallback done) {
  allowNone(done);
  if (Status status = parts_->checkProcess(); !status.ok()) return done(status);
  parts_->registry.remove(rangeOf(addr, size), parts_->onExecutor(std::move(done)));
}

BatchID TransferEngine::allocateBatch(std::size_t capacity, Closure on_progress) {
  // A transport numbers its tasks with an int.
  constexpr std::size_t kMaxCapacity = std::numeric_limits<int>::max();
  if (capacity == 0 || capacity > kMaxCapacity || !available()) return 0;
  return parts_->batches.allocate(capacity, std::move(on_progress));
}

Status TransferEngine::freeBatch(BatchID batch) {
  if (Status status = parts_->checkProcess(); !status.ok()) return status;
  return parts_->batches.free(batch);
}

Status TransferEngine::submitTransfer(BatchID batch, const std::vector<Request>& requests) {
  if (Status status = parts_->checkAvailable(); !status.ok()) return status;
  return submit(*parts_, batch, requests, nullptr);
}

Status TransferEngine::submitTransfer(BatchID batch, const std::vector<Request>& requests,
                                      const Notification& notification) {
  if (Status status = parts_->checkAvailable(); !status.ok()) return status;
  return submit(*parts_, batch, requests, &notification);
}

Status TransferEngine::getTransferStatus(BatchID batch, TransferStatus& status) {
  return withBatch(*parts_, batch,
                   [&](Batch& found) { return found.poll(Poller::kObserver, status); });
}

Status TransferEngine::getTransferStatus(BatchID batch, std::size_t task, TransferStatus& status) {
  return withBatch(*parts_, batch, [&](Batch& found) { return found.pollTask(task, status); });
}

Status TransferEngine::getTransferStatus(BatchID batch, std::vector<TransferStatus>& statuses) {
  return withBatch(*parts_, batch, [&](Batch& found) { return found.pollEach(statuses); });
}

Status TransferEngine::getTaskReport(BatchID batch, std::size_t task, TaskReport& report) {
  return withBatch(*parts_, batch, [&](Batch& found) { return found.report(task, report); });
}

Status TransferEngine::progressBatch(BatchID batch, TransferStatus& status) {
  return withBatch(*parts_, batch,
                   [&](Batch& found) { return found.poll(Poller::kMover, status); });
}

void TransferEngine::notifyBatchMaybeReady(BatchID batch) {
  if (!parts_->settings.progress_worker || !parts_->checkProcess().ok()) return;
  if (const auto found = parts_->batches.find(batch)) found->doorbell().ring(Doorbell::kStep);
}

Status TransferEngine::waitTransferCompletion(BatchID batch) {
  if (Status status = checkMayBlock(*parts_->env); !status.ok()) return status;
  return withBatch(*parts_, batch, [](Batch& found) { return found.wait(); });
}

Status TransferEngine::transferSync(const std::vector<Request>& requests) {
  Status status = checkMayBlock(*parts_->env);
  if (status.ok()) status = parts_->checkAvailable();
  if (!status.ok() || requests.empty()) return status;
  const BatchID batch = allocateBatch(requests.size());
  status = submitTransfer(batch, requests);
  if (status.ok()) status = waitTransferCompletion(batch);
  freeBatch(batch);
  return status;
}

Status TransferEngine::cancelTransfer(BatchID batch) {
  return withBatch(*parts_, batch, [](Batch& found) { return found.cancel(std::nullopt); });
}

Status TransferEngine::cancelTransfer(BatchID batch, std::size_t task) {
  return withBatch(*parts_, batch, [task](Batch& found) { return found.cancel(task); });
}

Status TransferEngine::sendNotification(SegmentID target, const Notification& notification) {
  return await(*parts_->env,
               [&](auto done) { sendNotification(target, notification, std::move(done)); });
}

void TransferEngine::sendNotification(SegmentID target, const Notification& notification,
                                      StatusCallback done) {
  allowNone(done);
  std::shared_ptr<Handle> handle;
  Status status = parts_->checkAvailable();
  if (status.ok()) status = Segments::check(notification);
  if (status.ok()) status = parts_->segments.find(target, handle);
  if (!status.ok()) return parts_->onExecutor(std::move(done))(status);
  const TimePoint deadline = parts_->env->now() + parts_->settings.transfer_timeout;
  parts_->segments.notify(handle, notification, deadline,
                          [done = std::move(done)](const Failure& f) { done(f.toStatus()); });
}

Status TransferEngine::receiveNotification(std::vector<Notification>& notifications) {
  if (Status status = parts_->checkProcess(); !status.ok()) return status;
  notifications = parts_->control->mailbox.takeAll();
  return {};
}

Status TransferEngine::swapTransport(TransportType type, std::shared_ptr<Transport> transport) {
  if (Status status = parts_->checkAvailable(); !status.ok()) return status;
  if (!isKnown(type)) return Status::InvalidArgument("the transport type is none of those defined");
  if (!transport) return Status::InvalidArgument("the transport is null");
  parts_->transports.put(type, transport);
  if (!parts_->registry.offerAll()) parts_->installer.retrySoon();
  return {};
}

}  // namespace moonquake
