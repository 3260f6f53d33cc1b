#pragma once

#include <moonquake/transport.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/transports/common/command_queue.h"
#include "engine/transports/common/control_service.h"
#include "engine/transports/common/local_gpu_copier.h"
#include "engine/transports/common/local_host_copier.h"
#include "engine/transports/common/peer_channel.h"
#include "engine/util/mutex.h"
#include "engine/util/sharded_mutex.h"

namespace moonquake {

/// The base class of the built-in transports. It hands tasks from any thread to the network
/// executor, where each peer has a PeerChannel, and it withdraws unregistered memory from both ends
/// of every connection.
///
/// The engine installs and uninstalls it on that executor, or before the executor starts.
class BuiltinTransport : public Transport, private ChannelDirectory {
 public:
  explicit BuiltinTransport(TransportType type);

  Status install(std::string& local_segment_name, std::shared_ptr<ControlService> control,
                 std::shared_ptr<Topology> topology, std::shared_ptr<Config> config) final;
  Status uninstall() final;

  Status allocateSubBatch(SubBatchRef& batch, std::size_t max_size) final;
  Status freeSubBatch(SubBatchRef& batch) final;
  Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) final;
  Status getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status) final;
  Status getRunStatus(SubBatchRef batch, int first_task_id, TransferStatus& status,
                      std::size_t& count) final;
  void explainTask(SubBatchRef batch, int task_id, TaskReport& report) final;
  bool abortTask(SubBatchRef batch, int task_id) final;

  using Transport::addMemoryBuffer;
  Status addMemoryBuffer(BufferDesc& desc, const MemoryOptions& options) final;
  Status removeMemoryBuffer(BufferDesc& desc) final;
  void withdrawMemoryBuffer(const BufferDesc& desc, std::function<void(Status)> done) final;

  const char* getName() const final { return toString(type_).data(); }
  TransportType type() const { return type_; }

  /// Returns null if the region is not registered. The pointer is valid until the network
  /// executor's turn ends.
  const TransportBuffer* findBuffer(std::uint64_t region);
  /// Returns whether the engine was destroyed while a device could still touch its buffers.
  bool leftBuffersPinned() const { return left_buffers_pinned_; }

 protected:
  /// After an error it must leave nothing to stop.
  virtual Status start() = 0;
  /// Blocks until each closed connection has stopped or has been refused once more. Returns the
  /// driver's error if it still holds one.
  virtual Status finishClosing() { return {}; }
  /// When this is called, every connection and buffer is already gone, except those that a device
  /// refused to release.
  virtual void stop() = 0;
  /// Does the part of the teardown that can fail, after `stop`. Each `uninstall` calls it again
  /// until it succeeds or is the final one, after which no part of the transport may refer to the
  /// engine.
  virtual Status release(bool /*is_final*/) { return {}; }
  virtual std::unique_ptr<PeerChannel> makeChannel(Peer& peer) = 0;
  /// Returns the channel that carries this route to the peer, and creates it if necessary.
  virtual PeerChannel& channelFor(Peer& peer, const TaskRoute& route);
  PeerChannel* stagingChannel(Peer& /*peer*/) override { return nullptr; }
  /// Puts a new channel in that slot of its peer.
  void adopt(std::unique_ptr<PeerChannel> channel, std::unique_ptr<PeerTransportState>& slot);
  /// Prepares a buffer for this transport. It runs on any number of threads at once, but never at
  /// the same time as `stop`. Leaving `buffer` null means that the transport cannot serve this
  /// memory.
  virtual Status pin(const BufferDesc& desc, std::unique_ptr<TransportBuffer>& buffer) = 0;
  /// Lets a transport complete the leading requests on the submitter's thread, and returns how many
  /// it completed. Those do not become attempts. It may be called after `stop`.
  virtual std::size_t completeInline(std::span<const Request> /*requests*/) { return 0; }
  /// Lets a transport whose targets are not peers take an attempt, and returns whether it did. Such
  /// a transport fails the attempts that use a buffer in `onWithdrawn`, and all others in `stop`.
  virtual bool startWithoutChannel(const std::shared_ptr<Attempt>& /*attempt*/) { return false; }
  virtual void onWithdrawn(std::uint64_t /*region*/) {}

  ControlService& control() const { return *control_; }
  const EngineRuntime& runtime() const { return control_->runtime; }
  /// This guard is invalidated by `uninstall`.
  const LifetimeGuard& installation() const { return installation_; }
  /// Skips the staging channels.
  void forEachChannel(const std::function<void(PeerChannel&)>& visit);

 private:
  PeerChannel* channel(Peer& peer, TransportType transport) final;
  void driveBatch(BatchID batch) final { control_->drive_batch(batch); }

  void requestAbort(const std::shared_ptr<Attempt>& attempt);
  void scheduleCommands() MOONQUAKE_THREAD_SAFETY(requires_shared_capability(submit_mutex_));
  void runCommands();
  void forEachChannelWithStaging(const std::function<void(PeerChannel&)>& visit);
  PeerChannel* startAttempt(const std::shared_ptr<Attempt>& attempt);
  PeerChannel* abortAttempt(Attempt& attempt);
  void withdraw(std::uint64_t region);
  /// Returns null unless the buffer has been withdrawn and is still pinned.
  std::shared_ptr<TransportBuffer> findWithdrawn(std::uint64_t region);
  /// Unpins on a worker, unless `stopped` is an error.
  void unpinInBackground(std::uint64_t region, const Status& stopped,
                         const std::function<void(Status)>& done);
  /// This and `unpinAll` need `pin_mutex_`.
  Status unpin(std::uint64_t region);
  /// `closed` is what `finishClosing` returned.
  Status unpinAll(const Status& closed);
  void closeAllChannels();

  const TransportType type_;
  /// The engine uninstalls its transports before it destroys the service.
  ControlService* control_ = nullptr;
  std::optional<LocalHostCopier> host_copier_;
  std::optional<LocalGpuCopier> gpu_copier_;
  std::atomic<bool> merge_{false};
  bool release_pending_ = false;
  bool left_buffers_pinned_ = false;
  CommandQueue commands_;
  std::vector<PeerChannel*> touched_;  ///< It is a member only to keep its storage.
  LifetimeGuard installation_;
  LifetimeGuard lifetime_;

  /// Pinning and unpinning share this lock, so that only `uninstall` waits for them. They are slow,
  /// and do not hold `mutex_`. Lock this one first.
  std::shared_mutex pin_mutex_;
  /// Submitters read-lock this, so that no command is queued after `uninstall` has failed the rest.
  ShardedMutex submit_mutex_;
  bool accepts_commands_ GUARDED_BY(submit_mutex_) = false;
  Mutex mutex_;
  bool installed_ GUARDED_BY(mutex_) = false;
  std::map<std::uint64_t, std::shared_ptr<TransportBuffer>> buffers_ GUARDED_BY(mutex_);
  /// A hash index of `buffers_`, because a tree of thousands of buffers is slow to search.
  std::unordered_map<std::uint64_t, const TransportBuffer*> buffer_index_ GUARDED_BY(mutex_);
  /// The buffers that have been withdrawn but not yet unpinned.
  std::map<std::uint64_t, std::shared_ptr<TransportBuffer>> withdrawn_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
