#pragma once

#include <moonquake/transport.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/transports/common/control_service.h"
#include "engine/transports/common/local_gpu_copier.h"
#include "engine/transports/common/local_host_copier.h"
#include "engine/transports/common/peer_channel.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// What the built-in transports share: taking tasks from any thread to the network executor,
/// where each peer has a Lane, and withdrawing memory from both ends of every connection.
///
/// The engine installs and uninstalls it on that executor, or before the executor starts.
class NetTransport : public Transport {
 public:
  explicit NetTransport(TransportType type);

  Status install(std::string& local_segment_name, std::shared_ptr<ControlService> control,
                 std::shared_ptr<Topology> topology, std::shared_ptr<Config> config) final;
  Status uninstall() final;

  Status allocateSubBatch(SubBatchRef& batch, std::size_t max_size) final;
  Status freeSubBatch(SubBatchRef& batch) final;
  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) final;
  Status getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status) final;
  void explainTask(SubBatchRef batch, int task_id, TaskReport& report) final;
  bool abortTask(SubBatchRef batch, int task_id) final;

  using Transport::addMemoryBuffer;
  Status addMemoryBuffer(BufferDesc& desc, const MemoryOptions& options) final;
  Status removeMemoryBuffer(BufferDesc& desc) final;
  void withdrawMemoryBuffer(const BufferDesc& desc, std::function<void(Status)> done) final;

  const char* getName() const final { return toString(type_).data(); }

  /// Null if it is not registered. Valid until the network executor's turn ends.
  const ServedBuffer* findBuffer(std::uint64_t region);
  /// Whether the engine has ended while a device could still touch the buffers that it had.
  bool leftBuffersPinned() const { return left_buffers_pinned_; }
  /// For the network executor. `visit` runs on the memory executor, unless the transport is
  /// uninstalled first. Meanwhile no other buffer is pinned, and none of these is destroyed.
  void withAllBuffers(std::function<void(std::span<ServedBuffer* const>)> visit);

 protected:
  /// After an error, nothing is left to stop.
  virtual Status start() = 0;
  /// Every connection and buffer is already gone, unless a device would not let it go.
  virtual void stop() = 0;
  /// After `stop`, for what can fail. It is called again at each `uninstall` until it succeeds, or
  /// until the `last` time, after which nothing of the transport may refer to the engine.
  virtual Status release(bool /*last*/) { return {}; }
  virtual std::unique_ptr<Lane> makeLane(Peer& peer) = 0;
  /// It is made if need be.
  virtual Lane& laneFor(Peer& peer, const Route& route);
  /// On any thread, but never at the same time as `stop`. No buffer means that it has no use for
  /// it.
  virtual Status pin(const BufferDesc& desc, std::unique_ptr<ServedBuffer>& buffer) = 0;
  /// On the submitter's thread, perhaps after `stop`: how many of the first requests it has
  /// completed there and then. They become no jobs.
  virtual std::size_t finishAtOnce(std::span<const Request> /*requests*/) { return 0; }
  /// For a transport whose targets are not peers: whether it has taken the job. It dooms those of
  /// its jobs that use a buffer in `onWithdrawn`, and the rest in `stop`.
  virtual bool carryWithoutLane(const std::shared_ptr<Job>& /*job*/) { return false; }
  virtual void onWithdrawn(std::uint64_t /*region*/) {}

  TransportType type() const { return type_; }
  ControlService& control() const { return *control_; }
  const Runtime& runtime() const { return control_->runtime; }
  /// Ends at `uninstall`.
  const Lifetime& installation() const { return installation_; }
  /// Not the relays.
  void forEachLane(const std::function<void(Lane&)>& visit);

 private:
  struct Order {
    std::shared_ptr<Job> job;
    bool abort = false;
  };

  void postOrders() REQUIRES(mutex_);
  void carryOutOrders();
  void forEachLaneAndRelay(const std::function<void(Lane&)>& visit);
  Lane* startJob(const std::shared_ptr<Job>& job);
  Lane* abortJob(Job& job);
  void withdraw(std::uint64_t region);
  /// Null unless it has been withdrawn, and is still pinned.
  ServedBuffer* findLeaving(std::uint64_t region);
  Status unpin(std::uint64_t region) REQUIRES(pin_mutex_);
  Status unpinAll() REQUIRES(pin_mutex_);
  void closeEverything();

  const TransportType type_;
  ControlService* control_ = nullptr;  ///< The engine uninstalls before it destroys this.
  std::optional<LocalCopier> copier_;
  std::optional<DeviceCopier> device_copier_;
  bool release_due_ = false;
  bool left_buffers_pinned_ = false;
  Lifetime installation_;
  Lifetime lifetime_;

  Mutex pin_mutex_;  ///< Pinning is slow, so it does not hold `mutex_`. Taken before that one.
  Mutex mutex_;
  bool installed_ GUARDED_BY(mutex_) = false;
  std::vector<Order> orders_ GUARDED_BY(mutex_);
  std::map<std::uint64_t, std::unique_ptr<ServedBuffer>> buffers_ GUARDED_BY(mutex_);
  /// The same, since a tree of thousands is slow to search.
  std::unordered_map<std::uint64_t, const ServedBuffer*> index_ GUARDED_BY(mutex_);
  /// Withdrawn, and not yet unpinned.
  std::map<std::uint64_t, std::unique_ptr<ServedBuffer>> leaving_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
