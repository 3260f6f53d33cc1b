// The transfer engine: it moves bytes between the registered memory of processes.
//
// Threading. Every method is thread-safe. A call that waits for a peer or a drain has a form that
// takes a callback. The callback runs exactly once, on one of the engine's threads, with no lock
// held, and before the destructor returns. It should be quick; it may call the engine, but there
// the blocking forms are refused, and it must not destroy the engine. A thread that waits in
// `waitTransferCompletion` or `transferSync` may serve as one of the engine's meanwhile.
//
// A call that returns an error has changed nothing, unless it says otherwise.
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

/// What an engine runs on. Each default is the real thing.
struct EngineOptions {
  std::shared_ptr<Env> env{};
  std::shared_ptr<Verbs> verbs{};
  Observer observer{};
  /// Given each built-in transport before it is installed; returns the one to use in its place.
  std::function<std::shared_ptr<Transport>(TransportType, std::shared_ptr<Transport>)>
      wrap_transport{};
  std::shared_ptr<Cuda> cuda{};  ///< Internal.
};

using StatusCallback = std::function<void(Status)>;
using OpenCallback = std::function<void(Status, SegmentID)>;

class TransferEngine {
 public:
  /// A null config means the defaults. Check `available()` afterwards.
  explicit TransferEngine(const std::shared_ptr<Config>& config = nullptr,
                          EngineOptions options = {});
  /// Shuts down and joins every thread, whatever is pending. It waits for no peer. Only `shutdown`
  /// can tell you whether that succeeded.
  ~TransferEngine();

  TransferEngine(const TransferEngine&) = delete;
  TransferEngine& operator=(const TransferEngine&) = delete;

  /// Whether it started, and has not been shut down.
  bool available() const;
  /// Why it did not start, or OK.
  Status startStatus() const;
  /// The name by which peers open this engine's segment: "host:port".
  std::string getSegmentName() const;
  /// Where it listens for peers.
  Address getRpcServerAddress() const;
  /// Each call of the result gives a snapshot of this engine's counters.
  MetricsReader metricsReader() const;
  /// The RDMA devices that it uses, in the order of the metrics' indices. It waits for the engine's
  /// thread, so a callback may not call it, nor the next.
  Status getNicReports(std::vector<NicReport>& nics);
  /// Which of them it prefers for each location. It explores the machine if that has not been done,
  /// and initialises CUDA to list the GPUs.
  Status getTopologyReport(TopologyReport& report);

  /// Cancels every task and closes every connection. Afterwards no registered memory is touched;
  /// statuses can still be read and batches freed. After an error the engine is down all the same,
  /// but a device may still write registered memory or a file: keep both, and call it again.
  Status shutdown();
  void shutdown(StatusCallback done);

  // Segments

  /// Asks the peer what it has now, and gives a new handle on that. Close each handle that you
  /// open. This engine's own name gives LOCAL_SEGMENT_ID.
  Status openSegment(SegmentID& handle, const std::string& name);
  void openSegment(const std::string& name, OpenCallback done);
  /// Tasks that are under way go on.
  Status closeSegment(SegmentID handle);
  /// The buffers that the handle has seen.
  Status getSegmentInfo(SegmentID handle, SegmentInfo& info);

  // Segments by name

  /// A handle that stands for the name, and so outlasts the peer's restarts and registrations. This
  /// call asks nobody. A submission through it may be of any size, moves without polls, and is sent
  /// again after faults on the path until its deadline. It lands only in memory that the peer had
  /// registered when it was submitted. docs/named-peers.md has the rules.
  Status openNamedSegment(SegmentID& handle, const std::string& name);
  /// Asks the peer of such a handle, and accepts it as it is now. This ends the `fenced` that
  /// follows a fence, and the `stale` with which a restart answers the old process's addresses.
  Status reopenSegment(SegmentID handle);
  /// A `timeout` of zero means the engine's `transfer_timeout`.
  void reopenSegment(SegmentID handle, StatusCallback done, Duration timeout = {});
  /// Asks likewise, but ends neither. Transfers do not need it.
  Status refreshSegment(SegmentID handle);
  void refreshSegment(SegmentID handle, StatusCallback done);

  // Fences

  /// Revokes every handle that a peer holds on this engine. Afterwards nothing that it sent through
  /// them lands, and their tasks fail as `fenced`. It takes any name that `openSegment` would, and
  /// gives kNotFound if no such peer has opened this engine's segment. After any other error the
  /// handles may be revoked while writes can still land: call it again.
  Status fencePeer(const std::string& peer_name);
  void fencePeer(const std::string& peer_name, StatusCallback done);

  // Memory

  /// Page-aligned memory that is not yet registered. The destructor frees what is left.
  Status allocateLocalMemory(void** addr, std::size_t size, const std::string& location = "*");
  /// Refused while any of it is registered.
  Status freeLocalMemory(void* addr);

  /// The range must not be empty, nor overlap a registered one.
  Status registerLocalMemory(void* addr, std::size_t size, Permission perm = kGlobalReadWrite);
  Status registerLocalMemory(void* addr, std::size_t size, const MemoryOptions& options);
  /// Afterwards nothing reads or writes the buffer, and tasks that still used it fail. `size` is
  /// what was registered, or 0 for whatever that was. If a device or a peer cannot be stopped, it
  /// fails, and the buffer takes no new tasks but is not yet yours: call it again.
  Status unregisterLocalMemory(void* addr, std::size_t size = 0);
  void unregisterLocalMemory(void* addr, std::size_t size, StatusCallback done);

  // Batches

  /// A batch for up to `capacity` tasks, or 0 if that is not from 1 to INT_MAX or the engine is not
  /// available. `on_progress` says "poll me now": it runs on one of the engine's threads when a
  /// status may have changed. One call of it may still be running when `freeBatch` returns on
  /// another thread.
  BatchID allocateBatch(std::size_t capacity, Closure on_progress = nullptr);
  /// Succeeds at any time, and cancels unfinished tasks without waiting for them. To reuse a task's
  /// buffer, first wait for a terminal status, or unregister it.
  Status freeBatch(BatchID batch);

  /// Adds a task for each request, numbered on from those that the batch has. Each end of a request
  /// lies inside one registration.
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests);
  /// Also notifies each target once all these requests have completed. The batch is PENDING until
  /// the targets have queued the notification.
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests,
                        const Notification& notification);

  /// PENDING until every task is terminal, and COMPLETED only if all are.
  Status getTransferStatus(BatchID batch, TransferStatus& status);
  Status getTransferStatus(BatchID batch, std::size_t task, TransferStatus& status);
  Status getTransferStatus(BatchID batch, std::vector<TransferStatus>& statuses);
  /// The task's transport and failovers so far and, once it has failed, the reason.
  Status getTaskReport(BatchID batch, std::size_t task, TaskReport& report);

  /// Polls each task once and fails over those that need it, whatever the settings say.
  Status progressBatch(BatchID batch, TransferStatus& status);
  /// Asks the progress worker for one step. Does nothing if it is off or the batch unknown.
  void notifyBatchMaybeReady(BatchID batch);
  /// Blocks until the batch is terminal. OK if it completed; else the first failure. The batch is
  /// still the caller's to free.
  Status waitTransferCompletion(BatchID batch);
  /// The same, but it gives nothing if the batch is still PENDING after about `limit`.
  std::optional<Status> waitTransferCompletion(BatchID batch, Duration limit);
  /// Allocates, submits, waits and frees.
  Status transferSync(const std::vector<Request>& requests);

  /// Asks tasks to stop. Each then turns CANCELED, or keeps the end that it reached first.
  Status cancelTransfer(BatchID batch);
  Status cancelTransfer(BatchID batch, std::size_t task);

  // Notifications

  /// OK means that the peer has queued it. After an error it may still arrive, once.
  Status sendNotification(SegmentID target, const Notification& notification);
  void sendNotification(SegmentID target, const Notification& notification, StatusCallback done);
  /// Replaces `notifications` with those that have arrived since the last call.
  Status receiveNotification(std::vector<Notification>& notifications);

  // Transports

  /// New tasks use `transport`, which the caller has installed, in place of the one of that type.
  /// It is offered the buffers that are already registered, and is uninstalled at shutdown.
  Status swapTransport(TransportType type, std::shared_ptr<Transport> transport);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace moonquake
