#include "engine/transports/intranode/cuda_ipc/ipc_transport.h"

#include <functional>
#include <optional>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/intranode/cuda_ipc/ipc_channel.h"

namespace moonquake::ipc {
namespace {

struct IpcBuffer final : TransportBuffer {
  using TransportBuffer::TransportBuffer;

  IpcRegionHandle region_handle;
  std::optional<std::uint32_t> slot;  ///< Its slot in the owner page, if it is exported.
};

class IpcTransport final : public BuiltinTransport {
 public:
  IpcTransport() : BuiltinTransport(NVLINK) {}

 private:
  Status start() override {
    control().exporter.setHandler(NVLINK, installation(),
                                  std::bind_front(&IpcTransport::exportRegion, this));
    return {};
  }

  Status exportRegion(const intranode::ImportRequest& request, intranode::RegionExport& exported) {
    const auto* buffer = static_cast<const IpcBuffer*>(findBuffer(request.region));
    if (buffer == nullptr || !buffer->slot) return Status::NotFound("no such registration");
    exported.info = {*buffer->slot, buffer->base, buffer->length, true, ""};
    wire::Writer(exported.info.key).put(buffer->region_handle);
    return {};
  }

  void stop() override {}

  std::unique_ptr<PeerChannel> makeChannel(Peer& peer) override {
    return std::make_unique<IpcChannel>(runtime(), peer);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<TransportBuffer>& buffer) override {
    if (gpuOf(desc.location) < 0) return {};
    auto ipc_buffer = std::make_unique<IpcBuffer>(desc);
    // An IPC handle cannot be made read-only, so only memory that peers may write is exported.
    if (desc.perm == kGlobalReadWrite) {
      if (const Status status = makeRegionHandle(desc, ipc_buffer->region_handle); !status.ok()) {
        runtime().reporter.log(LogLevel::kInfo,
                               "a buffer is not for CUDA IPC: " + status.message());
      } else {
        Status added = control().exporter.exportTable().add(desc.id, ipc_buffer->slot.emplace());
        if (!added.ok()) return added;
      }
    }
    ipc_buffer->source_only = !ipc_buffer->slot;
    buffer = std::move(ipc_buffer);
    return {};
  }

  Status makeRegionHandle(const BufferDesc& desc, IpcRegionHandle& region_handle) const {
    Cuda& cuda = *runtime().gpus.cuda();
    const auto allocation = cuda.find(desc.addr);
    if (!allocation) return Status::NotFound("it has been freed");
    region_handle.offset = desc.addr - allocation->base;
    return cuda.exportIpc(*allocation, region_handle.handle);
  }
};

}  // namespace
}  // namespace moonquake::ipc

namespace moonquake {

std::shared_ptr<Transport> makeIpcTransport() { return std::make_shared<ipc::IpcTransport>(); }

}  // namespace moonquake
