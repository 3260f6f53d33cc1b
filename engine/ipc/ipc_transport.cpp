#include "engine/ipc/ipc_transport.h"

#include "engine/gpu/gpus.h"
#include "engine/ipc/ipc_lane.h"
#include "engine/net/net_transport.h"

namespace moonquake::ipc {
namespace {

struct DeviceBuffer final : ServedBuffer {
  using ServedBuffer::ServedBuffer;

  Key key;
  std::unique_ptr<nearby::Listing> listing;  ///< Null if it is not lent.
};

class IpcTransport final : public NetTransport {
 public:
  IpcTransport() : NetTransport(NVLINK) {}

 private:
  Status start() override {
    control().lender.lend(NVLINK, installation(), [this](std::uint64_t region, nearby::Loan& loan) {
      const auto* buffer = static_cast<const DeviceBuffer*>(findBuffer(region));
      if (buffer == nullptr || !buffer->listing) return Status::NotFound("no such registration");
      loan.terms = {buffer->listing->slot(), buffer->base, buffer->length, true, ""};
      wire::Writer(loan.terms.key).put(buffer->key);
      has_lent_ = true;
      return Status();
    });
    return {};
  }

  // Unlike shared memory, a GPU's cannot be swapped from under a copy. So it is waited for.
  void stop() override {
    if (!has_lent_) return;
    if (const Status status = control().lender.guests().waitUntilQuiet(); !status.ok()) {
      runtime().reporter.log(LogLevel::kError, status.message());
    }
  }

  void awaitPeers(const ServedBuffer& buffer, std::function<void(Status)> done) override {
    const auto& listing = static_cast<const DeviceBuffer&>(buffer).listing;
    if (!listing) return done({});
    listing->revoke();
    control().lender.guests().awaitSlot(listing->slot(), std::move(done));
  }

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
      } else if (Status listed = control().lender.list(desc.id, device->listing); !listed.ok()) {
        return listed;
      }
    }
    device->source_only = !device->listing;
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

  bool has_lent_ = false;
};

}  // namespace
}  // namespace moonquake::ipc

namespace moonquake {

std::shared_ptr<Transport> makeIpcTransport() { return std::make_shared<ipc::IpcTransport>(); }

}  // namespace moonquake
