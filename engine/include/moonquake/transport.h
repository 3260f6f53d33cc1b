// A way of moving bytes. The engine drives each of its transports through this interface.
//
// Threading. Calls come on any thread, one at a time for each sub-batch. None may block, but for
// installing and for adding memory.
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

// The engine's insides, which a wrapper passes on. The topology is always null.
class ControlService;
class Topology;

struct BufferDesc {
  std::uint64_t addr = 0;
  std::uint64_t length = 0;
  std::string location;
  std::vector<TransportType> transports;  ///< A transport claims the buffer by adding its type.
  std::uint64_t id = 0;                   ///< Of this registration; never reused.
  Permission perm = kGlobalReadWrite;
  /// A lesser claim: these can use it as a request's `source`, but not as a target.
  std::vector<TransportType> source_only{};
  /// Set by a transport with its claim, if it reaches this GPU's buffer only through host memory.
  bool staged = false;
};

struct Capabilities {
  bool dram_to_dram = false;
};

class Transport {
 public:
  /// One batch's tasks on one transport, numbered from 0 in the order in which it accepted them.
  struct SubBatch {
    virtual ~SubBatch() = default;
    virtual std::size_t size() const = 0;

    /// Set by the engine before the first submission. A transport may copy it, and call it from any
    /// thread and at any time to say that a task has ended.
    Closure on_progress;
  };
  using SubBatchRef = SubBatch*;

  virtual ~Transport() = default;

  /// NotFound or NotImplemented means that this machine lacks the hardware. After any other error
  /// the engine tries again later.
  virtual Status install(std::string& local_segment_name, std::shared_ptr<ControlService> control,
                         std::shared_ptr<Topology> topology,
                         std::shared_ptr<Config> config = nullptr);
  /// On return the transport touches no registered memory, and has ended all its tasks. An error
  /// says that this is not so: `shutdown` returns it, and the next `shutdown` calls this again.
  virtual Status uninstall();

  virtual Status allocateSubBatch(SubBatchRef& batch, std::size_t max_size);
  /// Called only when each of its tasks is terminal or quiet.
  virtual Status freeSubBatch(SubBatchRef& batch);

  /// After an error, the tasks accepted are the first ones, by which the sub-batch grew.
  virtual Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests);
  /// A terminal status promises that the task's local buffer is not touched again.
  virtual Status getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status);
  /// Fills in what it knows of why a task did not complete.
  virtual void explainTask(SubBatchRef batch, int task_id, TaskReport& report);
  /// Stops a task. True means that it is quiet now; false that its status soon turns terminal.
  virtual bool abortTask(SubBatchRef batch, int task_id);

  virtual Status addMemoryBuffer(BufferDesc& desc, const MemoryOptions& options);
  virtual Status addMemoryBuffer(std::vector<BufferDesc>& descs, const MemoryOptions& options);
  /// On return, neither this transport nor any peer through it touches the buffer. After an error
  /// from any transport, the next `unregisterLocalMemory` calls this again on each.
  virtual Status removeMemoryBuffer(BufferDesc& desc);
  /// The form that the engine calls, for a transport that must wait to keep that promise. `done`
  /// runs once, on any thread. By default it calls `removeMemoryBuffer`.
  virtual void withdrawMemoryBuffer(const BufferDesc& desc, std::function<void(Status)> done);

  /// Runs `done` once nothing that the peer has sent can land. By default, at once.
  virtual void fencePeer(const std::string& peer_name, Closure done);

  // So that a transport which was written for TENT compiles. This engine calls none of these.
  virtual Status allocateLocalMemory(void** addr, std::size_t size, MemoryOptions& options);
  virtual Status freeLocalMemory(void* addr, std::size_t size);
  virtual bool warmupMemory(void* addr, std::size_t length);
  virtual Capabilities capabilities() const { return caps; }

  virtual const char* getName() const;

 protected:
  Capabilities caps;  // NOLINT(readability-identifier-naming): shared with Mooncake's TENT.
};

}  // namespace moonquake
