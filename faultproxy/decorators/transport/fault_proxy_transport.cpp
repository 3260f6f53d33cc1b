#include <moonquake/fault_proxy_transport.h>

#include <thread>
#include <typeinfo>
#include <utility>

#include "faultproxy/decorators/transport/deferred_submit_queue.h"
#include "faultproxy/decorators/transport/fault_chooser.h"
#include "faultproxy/decorators/transport/proxy_sub_batch.h"

namespace moonquake {
namespace {

using faultproxy::ProxySubBatch;

ProxySubBatch& asProxy(Transport::SubBatchRef batch) { return *static_cast<ProxySubBatch*>(batch); }

FailureReason reasonIfUsesBuffer(const BufferDesc& desc, const Request& request) {
  const auto inside = [&desc](std::uint64_t addr) { return addr - desc.addr < desc.length; };
  if (inside(reinterpret_cast<std::uintptr_t>(request.source))) return FailureReason::kUnregistered;
  const bool is_target = request.target_id == LOCAL_SEGMENT_ID && inside(request.target_offset);
  return is_target ? FailureReason::kStale : FailureReason::kNone;
}

}  // namespace

struct FaultProxyTransport::Impl {
  explicit Impl(const FaultPolicy& policy) : chooser(policy) {}

  Status submit(ProxySubBatch& batch, const std::vector<Request>& requests) {
    const Duration delay = chooser.delaySubmit(requests);
    if (delay <= Duration::zero()) return batch.submit(requests);
    if (deferred_submits) {
      deferred_submits->add(delay, batch.defer(requests));
      return {};
    }
    std::this_thread::sleep_for(delay);
    return batch.submit(requests);
  }

  Status getStatus(SubBatchRef batch, int task_id, TransferStatus& status, std::size_t& count) {
    if (!batch) return Status::InvalidArgument("the sub-batch is null");
    return asProxy(batch).getStatus(task_id, chooser, status, count);
  }

  /// The proxy must fail these itself, since the inner transport has not seen them yet.
  void failDeferredTasksUsing(const BufferDesc& desc) {
    if (!deferred_submits) return;
    deferred_submits->failTasks(
        [&desc](const Request& request) { return reasonIfUsesBuffer(desc, request); });
  }

  faultproxy::FaultChooser chooser;
  std::optional<faultproxy::DeferredSubmitQueue> deferred_submits;
};

FaultProxyTransport::FaultProxyTransport(std::shared_ptr<Transport> inner,
                                         const FaultPolicy& policy)
    : inner_(std::move(inner)), impl_(std::make_unique<Impl>(policy)) {}

FaultProxyTransport::FaultProxyTransport(std::shared_ptr<Transport> inner,
                                         const FaultPolicy& policy, Env& env, Executor& executor)
    : FaultProxyTransport(std::move(inner), policy) {
  impl_->deferred_submits.emplace(env, executor);
}

FaultProxyTransport::~FaultProxyTransport() = default;

void FaultProxyTransport::resetPolicy(const FaultPolicy& policy) {
  impl_->chooser.resetPolicy(policy);
}

void FaultProxyTransport::setFaults(std::shared_ptr<TransportFaults> faults) {
  impl_->chooser.setFaults(std::move(faults));
}

int FaultProxyTransport::submitCount() const {
  return static_cast<int>(impl_->chooser.submitCount());
}

Status FaultProxyTransport::install(std::string& local_segment_name,
                                    std::shared_ptr<ControlService> control,
                                    std::shared_ptr<Topology> topology,
                                    std::shared_ptr<Config> config) {
  if (impl_->chooser.failInstall()) return Status::InternalError("injected fault: install failed");
  return inner_->install(local_segment_name, std::move(control), std::move(topology),
                         std::move(config));
}

Status FaultProxyTransport::uninstall() {
  if (impl_->deferred_submits) impl_->deferred_submits->cancelAll();
  return inner_->uninstall();
}

Status FaultProxyTransport::allocateSubBatch(SubBatchRef& batch, std::size_t max_size) {
  SubBatchRef inner_batch = nullptr;
  Status status = inner_->allocateSubBatch(inner_batch, max_size);
  if (status.ok()) batch = ProxySubBatch::create(*inner_, inner_batch);
  return status;
}

Status FaultProxyTransport::freeSubBatch(SubBatchRef& batch) {
  if (!batch) return Status::InvalidArgument("the sub-batch is null");
  Status status = asProxy(batch).free();
  if (status.ok()) batch = nullptr;
  return status;
}

Status FaultProxyTransport::submitTransferTasks(SubBatchRef batch,
                                                const std::vector<Request>& requests) {
  if (!batch) return Status::InvalidArgument("the sub-batch is null");
  const std::optional<std::size_t> accepted = impl_->chooser.refuseSubmit(requests);
  if (!accepted) return impl_->submit(asProxy(batch), requests);
  if (*accepted > 0) {
    const std::vector<Request> first(requests.begin(), requests.begin() + *accepted);
    if (Status status = impl_->submit(asProxy(batch), first); !status.ok()) return status;
  }
  return Status::InternalError("injected fault: submission refused");
}

Status FaultProxyTransport::getTransferStatus(SubBatchRef batch, int task_id,
                                              TransferStatus& status) {
  std::size_t count = 1;
  return impl_->getStatus(batch, task_id, status, count);
}

Status FaultProxyTransport::getRunStatus(SubBatchRef batch, int first_task_id,
                                         TransferStatus& status, std::size_t& count) {
  // A subclass may override `getTransferStatus`, which must then see every task.
  if (typeid(*this) != typeid(FaultProxyTransport))
    return Transport::getRunStatus(batch, first_task_id, status, count);
  return impl_->getStatus(batch, first_task_id, status, count);
}

void FaultProxyTransport::explainTask(SubBatchRef batch, int task_id, TaskReport& report) {
  if (batch) asProxy(batch).explain(task_id, report);
}

bool FaultProxyTransport::abortTask(SubBatchRef batch, int task_id) {
  return !batch || asProxy(batch).abortTask(task_id);
}

Status FaultProxyTransport::addMemoryBuffer(BufferDesc& desc, const MemoryOptions& options) {
  return inner_->addMemoryBuffer(desc, options);
}

Status FaultProxyTransport::addMemoryBuffer(std::vector<BufferDesc>& descs,
                                            const MemoryOptions& options) {
  return inner_->addMemoryBuffer(descs, options);
}

Status FaultProxyTransport::removeMemoryBuffer(BufferDesc& desc) {
  impl_->failDeferredTasksUsing(desc);
  return inner_->removeMemoryBuffer(desc);
}

void FaultProxyTransport::withdrawMemoryBuffer(const BufferDesc& desc,
                                               std::function<void(Status)> done) {
  impl_->failDeferredTasksUsing(desc);
  inner_->withdrawMemoryBuffer(desc, std::move(done));
}

void FaultProxyTransport::fencePeer(const std::string& peer_name, Closure done) {
  inner_->fencePeer(peer_name, std::move(done));
}

Status FaultProxyTransport::allocateLocalMemory(void** addr, std::size_t size,
                                                MemoryOptions& options) {
  return inner_->allocateLocalMemory(addr, size, options);
}

Status FaultProxyTransport::freeLocalMemory(void* addr, std::size_t size) {
  return inner_->freeLocalMemory(addr, size);
}

bool FaultProxyTransport::warmupMemory(void* addr, std::size_t length) {
  return inner_->warmupMemory(addr, length);
}

const char* FaultProxyTransport::getName() const { return inner_->getName(); }

Capabilities FaultProxyTransport::capabilities() const { return inner_->capabilities(); }

}  // namespace moonquake
