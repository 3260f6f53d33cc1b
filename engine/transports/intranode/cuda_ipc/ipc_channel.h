#pragma once

#include <deque>
#include <memory>

#include "engine/platform/gpu/gpu_copier.h"
#include "engine/transports/intranode/cuda_ipc/ipc_imported_region.h"
#include "engine/transports/intranode/initiator/intranode_channel.h"

namespace moonquake::ipc {

/// CUDA IPC transfers to one peer. It collects slices into a batch of copies for one GPU while that
/// GPU runs the previous batch.
class IpcChannel final : public intranode::IntranodeChannel {
 public:
  IpcChannel(const EngineRuntime& runtime, Peer& peer);
  ~IpcChannel() override;

 private:
  class ImportInUseGate;
  struct InFlightCopies;

  Status makeImportedRegion(intranode::ImportedRegion::Params params, const FileDescriptor& file,
                            std::shared_ptr<const intranode::ImportedRegion>& imported) override;
  bool copyNextSlice(const std::shared_ptr<const intranode::ImportedRegion>& imported) override;
  void closeIf(const ConnectionPredicate& predicate, const std::string& why) override;
  void onSessionClosed() override;

  void startMapping(const std::shared_ptr<const IpcImportedRegion>& imported, int gpu);
  /// Returns the batch to which the next copy can be added, or null if that GPU has too many.
  InFlightCopies* batchFor(int gpu);
  void startLastBatch();
  void onBatchDone(InFlightCopies& batch, const Status& status);

  std::deque<std::unique_ptr<InFlightCopies>> batches_;  ///< All but the last have been started.
  DeferredWork next_start_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::ipc
