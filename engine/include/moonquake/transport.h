// The interface through which the engine drives a transport, such as RDMA or TCP.
//
// Threading. Calls may come on any thread, but only one at a time for each sub-batch. No call may
// block, except those that install the transport or add memory.
//
// A task is quiescent once the transport will never again touch its local buffer.
#pragma once

#include <moonquake/config.h>
#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace moonquake {

// These are internal to the engine, and a decorator only passes them on. The topology is always
// null.
class ControlService;
class Topology;

/// A registered buffer, as the engine offers it to a transport.
struct BufferDesc {
  std::uint64_t addr = 0;
  std::uint64_t length = 0;
  std::string location;
  std::vector<TransportType> transports;  ///< A transport claims the buffer by adding its type.
  std::uint64_t id = 0;                   ///< Identifies this registration, and is never reused.
  Permission perm = kGlobalReadWrite;
  /// A weaker claim: these transports can use the buffer as a request's `source`, but not as its
  /// target.
  std::vector<TransportType> source_only{};
  /// A transport that claims a GPU buffer sets this if it reaches the buffer only by staging
  /// through host memory.
  bool staged = false;
};

struct Capabilities {
  bool dram_to_dram = false;
};

class Transport {
 public:
  /// The tasks of one batch on one transport. They are numbered from 0, in the order in which the
  /// transport accepted them.
  struct SubBatch {
    virtual ~SubBatch() = default;
    virtual std::size_t size() const = 0;

    /// The engine sets this before the first submission. A transport may copy it, and may call it
    /// from any thread at any time to signal that a task has ended.
    Closure on_progress;
  };
  using SubBatchRef = SubBatch*;

  virtual ~Transport() = default;

  /// Starts the transport. NotFound or NotImplemented means that this machine lacks the hardware.
  /// After any other error the engine retries later.
  virtual Status install(std::string& local_segment_name, std::shared_ptr<ControlService> control,
                         std::shared_ptr<Topology> topology,
                         std::shared_ptr<Config> config = nullptr);
  /// After OK, the transport touches no registered memory and has ended all its tasks. An error
  /// means that it cannot guarantee this: `shutdown` returns the error, and the next `shutdown`
  /// calls this method again.
  virtual Status uninstall();

  virtual Status allocateSubBatch(SubBatchRef& batch, std::size_t max_size);
  /// The engine calls this only when every task in the sub-batch is terminal or quiescent.
  virtual Status freeSubBatch(SubBatchRef& batch);

  /// After an error, the transport may have accepted a prefix of the requests. The growth of the
  /// sub-batch's `size()` tells how many.
  virtual Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests);
  /// A terminal status guarantees that the task's local buffer is not touched again.
  virtual Status getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status);
  /// Polls a run of `count` tasks at once. It reports the status of the first, and lowers `count`
  /// to the number of leading tasks that have the same status for the same reason. The engine polls
  /// only through this method. The default calls `getTransferStatus`, and sets `count` to 1.
  virtual Status getRunStatus(SubBatchRef batch, int first_task_id, TransferStatus& status,
                              std::size_t& count);
  /// Fills in whatever the transport knows about why a task did not complete.
  virtual void explainTask(SubBatchRef batch, int task_id, TaskReport& report);
  /// Aborts a task. Returns true if the task is already quiescent, or false if its status will soon
  /// become terminal. Other tasks with the same `route` may end as CANCELED with it, and the engine
  /// then submits them again.
  virtual bool abortTask(SubBatchRef batch, int task_id);

  /// Offers buffers to the transport, which claims those that it can serve in their BufferDesc.
  virtual Status addMemoryBuffer(BufferDesc& desc, const MemoryOptions& options);
  virtual Status addMemoryBuffer(std::vector<BufferDesc>& descs, const MemoryOptions& options);
  /// After OK, neither this transport nor any peer that uses it touches the buffer. If any
  /// transport fails, the next `unregisterLocalMemory` calls this method again on every transport.
  virtual Status removeMemoryBuffer(BufferDesc& desc);
  /// The asynchronous form of `removeMemoryBuffer`, and the one that the engine calls. Override it
  /// if the transport must wait before it can give that guarantee. `done` must run once, on any
  /// thread. The default calls `removeMemoryBuffer`.
  virtual void withdrawMemoryBuffer(const BufferDesc& desc, std::function<void(Status)> done);

  /// Runs `done` once nothing that the peer has sent can still land. The default runs it
  /// immediately.
  virtual void fencePeer(const std::string& peer_name, Closure done);

  // These exist so that a transport written for TENT compiles. This engine never calls them.
  virtual Status allocateLocalMemory(void** addr, std::size_t size, MemoryOptions& options);
  virtual Status freeLocalMemory(void* addr, std::size_t size);
  virtual bool warmupMemory(void* addr, std::size_t length);
  virtual Capabilities capabilities() const { return caps; }

  virtual const char* getName() const;

 protected:
  Capabilities caps;  // NOLINT(readability-identifier-naming): shared with Mooncake's TENT.
};

}  // namespace moonquake
