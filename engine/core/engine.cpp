// The public front: each method checks what it can, and hands over to one part.
#include <moonquake/engine.h>

#include <algorithm>
#include <limits>

#include "engine/control/segment_name.h"
#include "engine/core/engine_impl.h"
#include "engine/core/locator.h"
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

/// `call` takes the segment and a deadline. If there is no such segment, `done` hears of it.
void withNamedSegment(auto& parts, SegmentID id, Duration timeout, const StatusCallback& done,
                      auto call) {
  Segment segment;
  Status status = parts.checkAvailable();
  if (timeout < Duration::zero()) status = Status::InvalidArgument("the timeout is negative");
  if (status.ok()) status = parts.segments.find(id, segment);
  if (status.ok() && !segment.named) {
    status = Status::InvalidArgument("that handle did not come from openNamedSegment");
  }
  if (!status.ok()) return parts.onExecutor(done)(status);
  if (timeout == Duration::zero()) timeout = parts.settings.transfer_timeout;
  call(*segment.named, parts.env->now() + std::min(timeout, kLongestTimeout));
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

Status TransferEngine::getNicReports(std::vector<NicReport>& nics) {
  if (Status status = parts_->checkAvailable(); !status.ok()) return status;
  return await(*parts_->env, [&](const StatusCallback& done) {
    parts_->network->post([&nics, &report = parts_->control->report_nics, done] {
      nics = report ? report() : std::vector<NicReport>();
      done({});
    });
  });
}

Status TransferEngine::getTopologyReport(TopologyReport& report) {
  std::vector<NicReport> nics;
  if (Status status = getNicReports(nics); !status.ok()) return status;
  std::vector<std::string> names(nics.size());
  std::ranges::transform(nics, names.begin(), &NicReport::name);
  return parts_->topology.describe(names, *parts_->gpus.cuda(), report);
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

Status TransferEngine::openNamedSegment(SegmentID& handle, const std::string& name) {
  if (Status status = parts_->checkAvailable(); !status.ok()) return status;
  return parts_->segments.openNamed(name, handle);
}

Status TransferEngine::reopenSegment(SegmentID handle) {
  return await(*parts_->env, [&](auto done) { reopenSegment(handle, std::move(done)); });
}

void TransferEngine::reopenSegment(SegmentID handle, StatusCallback done, Duration timeout) {
  allowNone(done);
  withNamedSegment(*parts_, handle, timeout, done, [&](NamedSegment& segment, TimePoint deadline) {
    segment.reopen(deadline, done);
  });
}

Status TransferEngine::refreshSegment(SegmentID handle) {
  return await(*parts_->env, [&](auto done) { refreshSegment(handle, std::move(done)); });
}

void TransferEngine::refreshSegment(SegmentID handle, StatusCallback done) {
  allowNone(done);
  withNamedSegment(*parts_, handle, {}, done, [&](NamedSegment& segment, TimePoint deadline) {
    segment.lookUp(deadline, [done, name = segment.name()](const LookUpResult& result) {
      done(result.failure.toStatus().withContext(name));
    });
  });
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
  const Range range = rangeOf(addr, size);
  Status status = locateMemory(parts_->runtime, range, located.location);
  if (status.ok()) status = parts_->registry.add(range, located);
  if (status.ok() && options.perm != kLocalReadWrite) parts_->control->footprint.add(range);
  return status;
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
  return waitTransferCompletion(batch, Duration::max()).value_or(Status());
}

std::optional<Status> TransferEngine::waitTransferCompletion(BatchID batch, Duration limit) {
  std::optional<Status> result;
  Status status = checkMayBlock(*parts_->env);
  if (!status.ok()) return status;
  status = withBatch(*parts_, batch, [&](Batch& found) {
    const bool for_ever = limit > std::chrono::years(1);
    result = found.wait(for_ever ? TimePoint::max() : parts_->env->now() + limit);
    return Status();
  });
  return status.ok() ? result : status;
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
  Segment segment;
  Status status = parts_->checkAvailable();
  if (status.ok()) status = Segments::check(notification);
  if (status.ok()) status = parts_->segments.find(target, segment);
  if (!status.ok()) return parts_->onExecutor(std::move(done))(status);
  const TimePoint deadline = parts_->env->now() + parts_->settings.transfer_timeout;
  auto answered = [done = std::move(done)](const Failure& failure) { done(failure.toStatus()); };
  if (segment.named) return segment.named->notify(notification, deadline, std::move(answered));
  parts_->segments.notify(segment.handle, notification, deadline, std::move(answered));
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
