// The public facade. Each method validates what it can, and delegates to one of the engine's
// components.
#include <moonquake/engine.h>

#include <algorithm>
#include <limits>

#include "engine/control/segment_name.h"
#include "engine/core/engine_impl.h"
#include "engine/core/memory_registry.h"
#include "engine/util/await.h"

namespace moonquake {
namespace {

Status withBatch(auto& impl, BatchID id, auto call) {
  if (Status status = impl.checkProcess(); !status.ok()) return status;
  const std::shared_ptr<Batch> batch = impl.batches.find(id);
  return batch ? call(*batch) : noSuchBatch(id);
}

Status submit(auto& impl, BatchID id, const std::vector<Request>& requests,
              const Notification* notification) {
  return withBatch(impl, id, [&](Batch& batch) {
    Status status = batch.submit(requests, notification);
    impl.batches.scheduleScan(batch);
    return status;
  });
}

/// Runs `call` with the named segment and a deadline. If that is not possible, `done` gets the
/// error instead.
void withNamedSegment(auto& impl, SegmentID id, Duration timeout, const StatusCallback& done,
                      auto call) {
  SegmentTableEntry segment;
  Status status = impl.checkAvailable();
  if (timeout < Duration::zero()) status = Status::InvalidArgument("the timeout is negative");
  if (status.ok()) status = impl.segments.find(id, segment);
  if (status.ok() && !segment.named) {
    status = Status::InvalidArgument("that handle did not come from openNamedSegment");
  }
  if (!status.ok()) return done(status);
  if (timeout == Duration::zero()) timeout = impl.settings.transfer_timeout;
  call(*segment.named, impl.env->now() + std::min(timeout, kMaxTransferTimeout));
}

// These start the calls that have both a blocking form and one with a callback. `done` runs on any
// thread, and possibly under a lock.

void startOpen(auto& impl, const std::string& name, OpenCallback done) {
  if (Status status = impl.checkAvailable(); !status.ok()) return done(status, 0);
  impl.segments.open(name, std::move(done));
}

void startReopen(auto& impl, SegmentID handle, Duration timeout, const StatusCallback& done) {
  withNamedSegment(impl, handle, timeout, done, [&](NamedSegment& segment, TimePoint deadline) {
    segment.reopen(deadline, done);
  });
}

void startRefresh(auto& impl, SegmentID handle, const StatusCallback& done) {
  withNamedSegment(impl, handle, {}, done, [&](NamedSegment& segment, TimePoint deadline) {
    segment.lookUp(deadline, [done, name = segment.name()](const SegmentLookupResult& result) {
      done(result.failure.toStatus().withContext(name));
    });
  });
}

void startFence(auto& impl, const std::string& peer_name, StatusCallback done) {
  Address address;
  Status status = impl.checkAvailable();
  const bool by_address = impl.settings.store.type == StoreType::kNone;
  if (status.ok())
    status = by_address ? parseSegmentName(peer_name, address) : checkStoreName(peer_name);
  if (!status.ok()) return done(status);
  impl.fence(by_address ? segmentName(address) : peer_name, std::move(done));
}

void startUnregister(auto& impl, const AddressRange& range, StatusCallback done) {
  if (Status status = impl.checkProcess(); !status.ok()) return done(status);
  impl.registry.remove(range, std::move(done));
}

void startNotify(auto& impl, SegmentID target, const Notification& notification,
                 StatusCallback done) {
  SegmentTableEntry segment;
  Status status = impl.checkAvailable();
  if (status.ok()) status = SegmentTable::checkNotification(notification);
  if (status.ok()) status = impl.segments.find(target, segment);
  if (!status.ok()) return done(status);
  const TimePoint deadline = impl.env->now() + impl.settings.transfer_timeout;
  auto on_reply = [done = std::move(done)](const TaskFailure& failure) {
    done(failure.toStatus());
  };
  if (segment.named) return segment.named->notify(notification, deadline, std::move(on_reply));
  impl.segments.notify(segment.handle, notification, deadline, std::move(on_reply));
}

}  // namespace

TransferEngine::TransferEngine(const std::shared_ptr<Config>& config, EngineOptions options)
    : impl_(std::make_unique<Impl>(config, std::move(options))) {}

TransferEngine::~TransferEngine() {
  if (impl_->checkProcess().ok()) {
    impl_->stop();
  } else {
    // Destroying the copy in a forked child would close the parent's QPs, so it is leaked.
    [[maybe_unused]] const Impl* abandoned = impl_.release();
  }
}

bool TransferEngine::available() const { return impl_->checkAvailable().ok(); }
Status TransferEngine::startStatus() const { return impl_->start_status; }
std::string TransferEngine::getSegmentName() const { return impl_->runtime.name; }
Address TransferEngine::getRpcServerAddress() const { return impl_->listen_address; }

MetricsReader TransferEngine::metricsReader() const {
  return [counters = impl_->counters] { return counters->read(); };
}

Status TransferEngine::getNicReports(std::vector<NicReport>& nics) {
  if (Status status = impl_->checkAvailable(); !status.ok()) return status;
  return await(*impl_->env, [&](const StatusCallback& done) {
    impl_->network->post([&nics, &report = impl_->control->report_nics, done] {
      nics = report ? report() : std::vector<NicReport>();
      done({});
    });
  });
}

Status TransferEngine::getTopologyReport(TopologyReport& report) {
  std::vector<NicReport> nics;
  if (Status status = getNicReports(nics); !status.ok()) return status;
  std::vector<std::string> names;  // The ports of one device have the same name.
  for (const NicReport& nic : nics) {
    if (std::ranges::count(names, nic.name) == 0) names.push_back(nic.name);
  }
  return impl_->topology.describe(names, *impl_->gpus.cuda(), report);
}

Status TransferEngine::shutdown() {
  return await(*impl_->env, [this](auto done) { impl_->shutDown(std::move(done)); });
}

void TransferEngine::shutdown(StatusCallback done) {
  impl_->shutDown(impl_->asCallback(std::move(done)));
}

Status TransferEngine::openSegment(SegmentID& handle, const std::string& name) {
  return await(*impl_->env, [&](auto done) {
    startOpen(*impl_, name, [&handle, done](const Status& status, SegmentID id) {
      if (status.ok()) handle = id;
      done(status);
    });
  });
}

void TransferEngine::openSegment(const std::string& name, OpenCallback done) {
  startOpen(*impl_, name, impl_->asCallback(std::move(done)));
}

Status TransferEngine::openNamedSegment(SegmentID& handle, const std::string& name) {
  if (Status status = impl_->checkAvailable(); !status.ok()) return status;
  return impl_->segments.openNamed(name, handle);
}

Status TransferEngine::reopenSegment(SegmentID handle) {
  return await(*impl_->env, [&](auto done) { startReopen(*impl_, handle, {}, done); });
}

void TransferEngine::reopenSegment(SegmentID handle, StatusCallback done, Duration timeout) {
  startReopen(*impl_, handle, timeout, impl_->asCallback(std::move(done)));
}

Status TransferEngine::refreshSegment(SegmentID handle) {
  return await(*impl_->env, [&](auto done) { startRefresh(*impl_, handle, done); });
}

void TransferEngine::refreshSegment(SegmentID handle, StatusCallback done) {
  startRefresh(*impl_, handle, impl_->asCallback(std::move(done)));
}

Status TransferEngine::closeSegment(SegmentID handle) {
  if (Status status = impl_->checkProcess(); !status.ok()) return status;
  return impl_->segments.close(handle);
}

Status TransferEngine::getSegmentInfo(SegmentID handle, SegmentInfo& info) {
  if (Status status = impl_->checkProcess(); !status.ok()) return status;
  return impl_->segments.info(handle, info);
}

Status TransferEngine::fencePeer(const std::string& peer_name) {
  return await(*impl_->env, [&](auto done) { startFence(*impl_, peer_name, std::move(done)); });
}

void TransferEngine::fencePeer(const std::string& peer_name, StatusCallback done) {
  startFence(*impl_, peer_name, impl_->asCallback(std::move(done)));
}

Status TransferEngine::allocateLocalMemory(void** addr, std::size_t size,
                                           const std::string& location) {
  if (Status status = impl_->checkProcess(); !status.ok()) return status;
  return impl_->allocator.allocate(addr, size, location);
}

Status TransferEngine::freeLocalMemory(void* addr) {
  if (Status status = impl_->checkProcess(); !status.ok()) return status;
  return impl_->allocator.free(addr);
}

Status TransferEngine::registerLocalMemory(void* addr, std::size_t size, Permission perm) {
  return registerLocalMemory(addr, size, MemoryOptions{.perm = perm});
}

Status TransferEngine::registerLocalMemory(void* addr, std::size_t size,
                                           const MemoryOptions& options) {
  if (Status status = impl_->checkAvailable(); !status.ok()) return status;
  MemoryOptions located = options;
  const AddressRange range = rangeOf(addr, size);
  Status status = locateMemory(impl_->runtime, range, located.location);
  if (status.ok()) status = impl_->registry.add(range, located);
  if (status.ok() && options.perm != kLocalReadWrite) impl_->control->range_history.add(range);
  return status;
}

Status TransferEngine::unregisterLocalMemory(void* addr, std::size_t size) {
  return await(*impl_->env,
               [&](auto done) { startUnregister(*impl_, rangeOf(addr, size), std::move(done)); });
}

void TransferEngine::unregisterLocalMemory(void* addr, std::size_t size, StatusCallback done) {
  startUnregister(*impl_, rangeOf(addr, size), impl_->asCallback(std::move(done)));
}

BatchID TransferEngine::allocateBatch(std::size_t capacity, Closure on_progress) {
  // A transport numbers its tasks with an int.
  constexpr std::size_t kMaxCapacity = std::numeric_limits<int>::max();
  if (capacity == 0 || capacity > kMaxCapacity || !available()) return 0;
  return impl_->batches.allocate(capacity, std::move(on_progress));
}

Status TransferEngine::freeBatch(BatchID batch) {
  if (Status status = impl_->checkProcess(); !status.ok()) return status;
  return impl_->batches.free(batch);
}

Status TransferEngine::submitTransfer(BatchID batch, const std::vector<Request>& requests) {
  if (Status status = impl_->checkAvailable(); !status.ok()) return status;
  return submit(*impl_, batch, requests, nullptr);
}

Status TransferEngine::submitTransfer(BatchID batch, const std::vector<Request>& requests,
                                      const Notification& notification) {
  if (Status status = impl_->checkAvailable(); !status.ok()) return status;
  return submit(*impl_, batch, requests, &notification);
}

Status TransferEngine::getTransferStatus(BatchID batch, TransferStatus& status) {
  return withBatch(*impl_, batch,
                   [&](Batch& found) { return found.poll(PollCaller::kStatusQuery, status); });
}

Status TransferEngine::getTransferStatus(BatchID batch, std::size_t task, TransferStatus& status) {
  return withBatch(*impl_, batch, [&](Batch& found) { return found.pollTask(task, status); });
}

Status TransferEngine::getTransferStatus(BatchID batch, std::vector<TransferStatus>& statuses) {
  return withBatch(*impl_, batch, [&](Batch& found) { return found.pollEach(statuses); });
}

Status TransferEngine::getTaskReport(BatchID batch, std::size_t task, TaskReport& report) {
  return withBatch(*impl_, batch, [&](Batch& found) { return found.report(task, report); });
}

Status TransferEngine::progressBatch(BatchID batch, TransferStatus& status) {
  return withBatch(*impl_, batch,
                   [&](Batch& found) { return found.poll(PollCaller::kProgressCall, status); });
}

void TransferEngine::notifyBatchMaybeReady(BatchID batch) {
  if (!impl_->settings.progress_worker || !impl_->checkProcess().ok()) return;
  if (const auto found = impl_->batches.find(batch))
    found->progressSignal().signal(BatchProgressSignal::kPoll);
}

Status TransferEngine::waitTransferCompletion(BatchID batch) {
  return waitTransferCompletion(batch, Duration::max()).value_or(Status());
}

std::optional<Status> TransferEngine::waitTransferCompletion(BatchID batch, Duration limit) {
  std::optional<Status> result;
  Status status = checkMayBlock(*impl_->env);
  if (!status.ok()) return status;
  status = withBatch(*impl_, batch, [&](Batch& found) {
    const bool forever = limit > std::chrono::years(1);
    result = limit <= Duration::zero()
                 ? found.tryWait()
                 : found.wait(forever ? TimePoint::max() : impl_->env->now() + limit);
    return Status();
  });
  return status.ok() ? result : status;
}

Status TransferEngine::transferSync(const std::vector<Request>& requests) {
  Status status = checkMayBlock(*impl_->env);
  if (status.ok()) status = impl_->checkAvailable();
  if (!status.ok() || requests.empty()) return status;
  const BatchID batch = allocateBatch(requests.size());
  status = submitTransfer(batch, requests);
  if (status.ok()) status = waitTransferCompletion(batch);
  freeBatch(batch);
  return status;
}

Status TransferEngine::cancelTransfer(BatchID batch) {
  return withBatch(*impl_, batch, [](Batch& found) { return found.cancel(std::nullopt); });
}

Status TransferEngine::cancelTransfer(BatchID batch, std::size_t task) {
  return withBatch(*impl_, batch, [task](Batch& found) { return found.cancel(task); });
}

Status TransferEngine::sendNotification(SegmentID target, const Notification& notification) {
  return await(*impl_->env,
               [&](auto done) { startNotify(*impl_, target, notification, std::move(done)); });
}

void TransferEngine::sendNotification(SegmentID target, const Notification& notification,
                                      StatusCallback done) {
  startNotify(*impl_, target, notification, impl_->asCallback(std::move(done)));
}

Status TransferEngine::receiveNotification(std::vector<Notification>& notifications) {
  if (Status status = impl_->checkProcess(); !status.ok()) return status;
  notifications = impl_->control->inbox.takeAll();
  return {};
}

Status TransferEngine::swapTransport(TransportType type, std::shared_ptr<Transport> transport) {
  if (Status status = impl_->checkAvailable(); !status.ok()) return status;
  if (!isKnown(type)) return Status::InvalidArgument("the transport type is none of those defined");
  if (!transport) return Status::InvalidArgument("the transport is null");
  impl_->transports.put(type, transport);
  if (!impl_->registry.offerAll()) impl_->installer.retrySoon();
  return {};
}

}  // namespace moonquake
