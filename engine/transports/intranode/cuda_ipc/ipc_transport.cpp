#include "engine/transports/intranode/cuda_ipc/ipc_transport.h"

#include <functional>
#include <optional>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/intranode/cuda_ipc/ipc_channel.h"

namespace moonquake::ipc {
namespace {

struct DeviceBuffer final : ServedBuffer {
  using ServedBuffer::ServedBuffer;

  Key key;
  std::optional<std::uint32_t> slot;  ///< None if it is not lent.
};

class IpcTransport final : public NetTransport {
 public:
  IpcTransport() : NetTransport(NVLINK) {}

 private:
  Status start() override {
    control().lender.lend(NVLINK, installation(), std::bind_front(&IpcTransport::lend, this));
    return {};
  }

  Status lend(const nearby::Borrow& request, nearby::Loan& loan) {
    const auto* buffer = static_cast<const DeviceBuffer*>(findBuffer(request.region));
    if (buffer == nullptr || !buffer->slot) return Status::NotFound("no such registration");
    loan.terms = {*buffer->slot, buffer->base, buffer->length, true, ""};
    wire::Writer(loan.terms.key).put(buffer->key);
    return {};
  }

  void stop() override {}

  std::unique_ptr<Lane> makeLane(Peer& peer) override {
    return std::make_unique<IpcLane>(runtime(), peer);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<ServedBuffer>& buffer) override {
    if (gpuOf(desc.location) < 0) return {};
    auto device = std::make_unique<DeviceBuffer>(desc);
    // A handle cannot be made read-only, so only memory that peers may write is lent.
    if (desc.perm == kGlobalReadWrite) {
      if (const Status status = makeKey(desc, device->key); !status.ok()) {
        runtime().reporter.log(LogLevel::kInfo,
                               "a buffer is not for CUDA IPC: " + status.message());
      } else {
        Status listed = control().lender.listings().add(desc.id, device->slot.emplace());
        if (!listed.ok()) return listed;
      }
    }
    device->source_only = !device->slot;
    buffer = std::move(device);
    return {};
  }

  Status makeKey(const BufferDesc& desc, Key& key) const {
    Cuda& cuda = *runtime().gpus.cuda();
    const auto allocation = cuda.find(desc.addr);
    if (!allocation) return Status::NotFound("it has been freed");
    key.offset = desc.addr - allocation->base;
    return cuda.exportIpc(*allocation, key.handle);
  }
};

}  // namespace
}  // namespace moonquake::ipc

namespace moonquake {

std::shared_ptr<Transport> makeIpcTransport() { return std::make_shared<ipc::IpcTransport>(); }

}  // namespace moonquake
