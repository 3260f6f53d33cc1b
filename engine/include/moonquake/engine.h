// The transfer engine, which moves bytes between the registered memory of processes.
//
// Threading. Every method is thread-safe. A call that waits for a peer, or for transfers to drain,
// also has a form that takes a callback. The callback runs exactly once, on one of the engine's
// threads, with no lock held, and before the destructor returns. Callbacks run one at a time, so a
// slow one delays the others, but no transfer. It may call the engine, except for the blocking
// forms, which fail there, and it must not destroy the engine. A thread that waits in
// `waitTransferCompletion` or `transferSync` may act as an engine thread while it waits, so the
// observer can run on it.
//
// Errors. A call that returns an error has changed nothing, unless its comment says otherwise.
#pragma once

#include <moonquake/config.h>
#include <moonquake/env.h>
#include <moonquake/events.h>
#include <moonquake/links.h>
#include <moonquake/metrics.h>
#include <moonquake/status.h>
#include <moonquake/transport.h>
#include <moonquake/types.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace moonquake {

class Cuda;
class Verbs;

/// An engine's dependencies, which tests and simulators can replace. A null `env` or `verbs`
/// selects the real operating system or rdma-core.
struct EngineOptions {
  std::shared_ptr<Env> env{};
  std::shared_ptr<Verbs> verbs{};
  Observer observer{};
  /// Called with each built-in transport before it is installed. It returns the transport to use
  /// instead, which is typically a decorator.
  std::function<std::shared_ptr<Transport>(TransportType, std::shared_ptr<Transport>)>
      wrap_transport{};
  std::shared_ptr<Cuda> cuda{};  ///< For internal use only.
};

using StatusCallback = std::function<void(Status)>;
using OpenCallback = std::function<void(Status, SegmentID)>;

class TransferEngine {
 public:
  /// Starts the engine. A null config selects the defaults. Check `available()` afterwards.
  explicit TransferEngine(const std::shared_ptr<Config>& config = nullptr,
                          EngineOptions options = {});
  /// Shuts down and joins every thread, whatever is pending, without waiting for any peer. It
  /// cannot report a failure, so call `shutdown` first if you need to know.
  ~TransferEngine();

  TransferEngine(const TransferEngine&) = delete;
  TransferEngine& operator=(const TransferEngine&) = delete;

  /// Returns true if the engine started and has not been shut down.
  bool available() const;
  /// Returns why the engine failed to start, or OK if it started.
  Status startStatus() const;
  /// Returns the name by which peers open this engine's segment: "host:port", or
  /// `local_segment_name` if that is set and a metadata store is in use.
  std::string getSegmentName() const;
  /// Returns the address on which the engine listens for control connections.
  Address getRpcServerAddress() const;
  /// Returns a function that takes a snapshot of this engine's counters each time it is called.
  MetricsReader metricsReader() const;
  /// Lists the RDMA devices in use, in the order of the NIC indices in the metrics. It blocks on
  /// the engine's thread, so neither it nor `getTopologyReport` may be called from a callback.
  Status getNicReports(std::vector<NicReport>& nics);
  /// Reports which RDMA devices the engine prefers for each memory location. It discovers the
  /// machine's topology if that has not been done yet, and initialises CUDA to list the GPUs.
  Status getTopologyReport(TopologyReport& report);

  /// Cancels every task and closes every connection. After OK, no registered memory is touched;
  /// statuses can still be read and batches freed. After an error the engine is also down, but a
  /// device may still write to registered memory or to a file. In that case keep the memory and the
  /// file, and call `shutdown` again.
  Status shutdown();
  void shutdown(StatusCallback done);

  // Segments

  /// Fetches the peer's current registrations and returns a new handle that is bound to them. Close
  /// each handle that you open. This engine's own name yields LOCAL_SEGMENT_ID.
  Status openSegment(SegmentID& handle, const std::string& name);
  void openSegment(const std::string& name, OpenCallback done);
  /// Closes a handle. Tasks that were already submitted through it continue.
  Status closeSegment(SegmentID handle);
  /// Describes the peer, and the buffers that the handle has seen so far.
  Status getSegmentInfo(SegmentID handle, SegmentInfo& info);

  // Named segments

  /// Returns a handle that follows the name, so it stays valid when the peer restarts or changes
  /// its registrations. This call does not contact the peer. A submission through the handle may
  /// have any number of requests, makes progress without being polled, and is retried after path
  /// failures until its deadline. It accesses only memory that the peer had registered at the time
  /// of the submission. docs/reference/cpp-api.md has the rules.
  Status openNamedSegment(SegmentID& handle, const std::string& name);
  /// Contacts the peer of a named segment and accepts it as it is now. Tasks then no longer fail as
  /// `fenced` because of an earlier fence, or as `stale` because their addresses may belong to the
  /// process that the peer ran before a restart.
  Status reopenSegment(SegmentID handle);
  /// A `timeout` of zero means the engine's `transfer_timeout`.
  void reopenSegment(SegmentID handle, StatusCallback done, Duration timeout = {});
  /// Contacts the peer as `reopenSegment` does, but clears neither `fenced` nor `stale`. Transfers
  /// do not need this call.
  Status refreshSegment(SegmentID handle);
  void refreshSegment(SegmentID handle, StatusCallback done);

  // Fences

  /// Revokes every handle that a peer holds on this engine. After OK, nothing that the peer sent
  /// through those handles lands, and their tasks fail as `fenced`. It accepts any name that
  /// `openSegment` would, and returns kNotFound if no such peer has opened this engine's segment.
  /// After any other error the handles may be revoked while writes can still land, so call it
  /// again.
  Status fencePeer(const std::string& peer_name);
  void fencePeer(const std::string& peer_name, StatusCallback done);

  // Memory

  /// Allocates page-aligned memory, without registering it. The destructor frees whatever has not
  /// been freed.
  Status allocateLocalMemory(void** addr, std::size_t size, const std::string& location = "*");
  /// Frees memory from `allocateLocalMemory`. It fails while any part of that memory is registered.
  Status freeLocalMemory(void* addr);

  /// Registers a buffer for transfers. It must not be empty, or overlap a registered buffer.
  Status registerLocalMemory(void* addr, std::size_t size, Permission perm = kGlobalReadWrite);
  Status registerLocalMemory(void* addr, std::size_t size, const MemoryOptions& options);
  /// After OK, nothing reads or writes the buffer, and the tasks that were still using it fail.
  /// `size` must be the registered size, or 0 to match any size. The call fails if a device or a
  /// peer cannot be stopped. The buffer then accepts no new tasks but is not yet safe to reuse, so
  /// call it again.
  Status unregisterLocalMemory(void* addr, std::size_t size = 0);
  void unregisterLocalMemory(void* addr, std::size_t size, StatusCallback done);

  // Batches

  /// Creates a batch for up to `capacity` tasks. Returns 0 if `capacity` is not from 1 to INT_MAX,
  /// or if the engine is not available. `on_progress` is a prompt to poll: it runs on one of the
  /// engine's threads whenever a status may have changed. One invocation of it may still be running
  /// when `freeBatch` returns on another thread.
  BatchID allocateBatch(std::size_t capacity, Closure on_progress = nullptr);
  /// Frees a batch at any time, and cancels its unfinished tasks without waiting for them. Before
  /// you reuse a task's buffer, wait for the task's terminal status or unregister the buffer.
  Status freeBatch(BatchID batch);

  /// Adds one task for each request. Task numbers continue from those already in the batch. The
  /// local and the remote range of a request must each lie inside one registration.
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests);
  /// Submits the requests, and notifies each of their targets once all of them have completed. The
  /// batch stays PENDING until the targets have queued the notification.
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests,
                        const Notification& notification);

  /// Polls the whole batch, one task, or each task. A batch is PENDING until every task is
  /// terminal, and COMPLETED only if every task is.
  Status getTransferStatus(BatchID batch, TransferStatus& status);
  Status getTransferStatus(BatchID batch, std::size_t task, TransferStatus& status);
  Status getTransferStatus(BatchID batch, std::vector<TransferStatus>& statuses);
  /// Reports the task's transport, its failovers so far and, once it has failed, the reason.
  Status getTaskReport(BatchID batch, std::size_t task, TaskReport& report);

  /// Polls each task once and fails over those that need it, whatever the settings say.
  Status progressBatch(BatchID batch, TransferStatus& status);
  /// Asks the progress worker to poll the batch once. It does nothing if the worker is disabled or
  /// the batch is unknown.
  void notifyBatchMaybeReady(BatchID batch);
  /// Blocks until the batch is terminal. Returns OK if it completed, and otherwise the first
  /// failure. The caller must still free the batch.
  Status waitTransferCompletion(BatchID batch);
  /// Waits with a timeout. Returns nullopt if the batch is still PENDING after about `limit`. With
  /// a limit of zero it never sleeps, and a thread that calls it in a tight loop does the engine's
  /// work for about 20 microseconds in each call.
  std::optional<Status> waitTransferCompletion(BatchID batch, Duration limit);
  /// Allocates a batch, submits the requests, waits for them and frees the batch.
  Status transferSync(const std::vector<Request>& requests);

  /// Requests cancellation of every task, or of one. Each then becomes CANCELED, unless it reaches
  /// another terminal status first.
  Status cancelTransfer(BatchID batch);
  Status cancelTransfer(BatchID batch, std::size_t task);

  // Notifications

  /// Returns OK once the peer has queued the notification. After an error the notification may
  /// still arrive, but at most once.
  Status sendNotification(SegmentID target, const Notification& notification);
  void sendNotification(SegmentID target, const Notification& notification, StatusCallback done);
  /// Replaces `notifications` with those that have arrived since the last call.
  Status receiveNotification(std::vector<Notification>& notifications);

  // Transports

  /// Makes new tasks use `transport` instead of the current transport of that type. The caller must
  /// already have installed it. The engine offers it the buffers that are already registered, and
  /// uninstalls it at shutdown.
  Status swapTransport(TransportType type, std::shared_ptr<Transport> transport);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace moonquake
