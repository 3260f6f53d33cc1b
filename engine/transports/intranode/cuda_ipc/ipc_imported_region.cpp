#include "engine/transports/intranode/cuda_ipc/ipc_imported_region.h"

namespace moonquake::ipc {

Status IpcMapping::open(std::shared_ptr<Cuda> cuda, int gpu, const IpcRegionHandle& region_handle,
                        std::shared_ptr<const IpcMapping>& mapping) {
  std::uint64_t base = 0;
  Status status = cuda->openIpc(gpu, region_handle.handle, base);
  if (status.ok()) mapping = std::make_shared<IpcMapping>(std::move(cuda), gpu, base);
  return status;
}

IpcImportedRegion::~IpcImportedRegion() {
  if (!mappings_.empty()) memory_executor_.post([mappings = std::move(mappings_)] {});
}

}  // namespace moonquake::ipc
