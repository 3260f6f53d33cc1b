// Transport's default methods. They describe a transport that serves nothing, so its tasks are
// always quiescent.
#include <moonquake/transport.h>

namespace moonquake {
namespace {

Status notImplemented(const Transport& transport, const char* method) {
  return Status::NotImplemented(std::string(transport.getName()) + " does not implement " + method);
}

}  // namespace

Status Transport::install(std::string&, std::shared_ptr<ControlService>, std::shared_ptr<Topology>,
                          std::shared_ptr<Config>) {
  return {};
}

Status Transport::uninstall() { return {}; }

Status Transport::allocateSubBatch(SubBatchRef&, std::size_t) {
  return notImplemented(*this, "allocateSubBatch");
}

Status Transport::freeSubBatch(SubBatchRef&) { return notImplemented(*this, "freeSubBatch"); }

Status Transport::submitTransferTasks(SubBatchRef, const std::vector<Request>&) {
  return notImplemented(*this, "submitTransferTasks");
}

Status Transport::getTransferStatus(SubBatchRef, int, TransferStatus&) {
  return notImplemented(*this, "getTransferStatus");
}

Status Transport::getRunStatus(SubBatchRef batch, int first_task_id, TransferStatus& status,
                               std::size_t& count) {
  count = 1;
  return getTransferStatus(batch, first_task_id, status);
}

void Transport::explainTask(SubBatchRef, int, TaskReport&) {}

bool Transport::abortTask(SubBatchRef, int) { return true; }

Status Transport::addMemoryBuffer(BufferDesc&, const MemoryOptions&) { return {}; }

Status Transport::addMemoryBuffer(std::vector<BufferDesc>& descs, const MemoryOptions& options) {
  for (BufferDesc& desc : descs) {
    if (Status status = addMemoryBuffer(desc, options); !status.ok()) return status;
  }
  return {};
}

Status Transport::removeMemoryBuffer(BufferDesc&) { return {}; }

void Transport::withdrawMemoryBuffer(const BufferDesc& desc, std::function<void(Status)> done) {
  BufferDesc copy = desc;
  done(removeMemoryBuffer(copy));
}

void Transport::fencePeer(const std::string&, Closure done) { done(); }

Status Transport::allocateLocalMemory(void**, std::size_t, MemoryOptions&) {
  return notImplemented(*this, "allocateLocalMemory");
}

Status Transport::freeLocalMemory(void*, std::size_t) {
  return notImplemented(*this, "freeLocalMemory");
}

bool Transport::warmupMemory(void*, std::size_t) { return false; }

const char* Transport::getName() const { return "<unnamed transport>"; }

}  // namespace moonquake
