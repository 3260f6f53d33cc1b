#include "engine/transports/intranode/cuda_ipc/ipc_imported_region.h"

namespace moonquake::ipc {

Status Mapping::open(std::shared_ptr<Cuda> cuda, int gpu, const Key& key,
                     std::shared_ptr<const Mapping>& mapping) {
  std::uint64_t base = 0;
  Status status = cuda->openIpc(gpu, key.handle, base);
  if (status.ok()) mapping = std::make_shared<Mapping>(std::move(cuda), gpu, base);
  return status;
}

IpcGrant::~IpcGrant() {
  if (!views_.empty()) memory_.post([views = std::move(views_)] {});
}

}  // namespace moonquake::ipc
