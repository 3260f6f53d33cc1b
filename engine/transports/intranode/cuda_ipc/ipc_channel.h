#pragma once

#include <deque>
#include <memory>

#include "engine/platform/gpu/gpu_copier.h"
#include "engine/transports/intranode/cuda_ipc/ipc_imported_region.h"
#include "engine/transports/intranode/initiator/intranode_channel.h"

namespace moonquake::ipc {

/// CUDA IPC to one peer. It gathers slices into a batch for one GPU, while that GPU makes the one
/// before.
class IpcLane final : public nearby::NearbyLane {
 public:
  IpcLane(const Runtime& runtime, Peer& peer);
  ~IpcLane() override;

 private:
  class Permit;
  struct Batch;

  Status open(nearby::Grant::Basis basis, const os::Descriptor& file,
              std::shared_ptr<const nearby::Grant>& grant) override;
  bool move(const std::shared_ptr<const nearby::Grant>& grant) override;
  void closeIf(const CarrierTest& test, const std::string& why) override;
  void onSessionClosed() override;

  void map(const std::shared_ptr<const IpcGrant>& grant, int gpu);
  /// Null if there is none with room.
  Batch* batchFor(int gpu);
  void start();
  void finish(Batch& batch, const Status& status);

  std::deque<std::unique_ptr<Batch>> batches_;  ///< Only the last may not have been started.
  Deferred start_;
  Lifetime lifetime_;
};

}  // namespace moonquake::ipc
