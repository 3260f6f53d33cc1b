// Whatever follows a run as it happens: the checkers, the measures, the faults' triggers.
#pragma once

#include "harness/workload/history_records.h"

#include <cstdint>
#include <string_view>

namespace moonquake::harness {

/// Each method is called at the instant of the fact. None may call an engine.
class Witness {
 public:
  virtual ~Witness() = default;

  virtual void submitted(const Task& /*task*/) {}
  /// A status call gave `seen`. `task.status` is still what the calls before it gave.
  virtual void polled(const Task& /*task*/, TransferStatusEnum /*seen*/) {}
  virtual void ended(const Task& /*task*/) {}
  /// The task as the application counts it, once for each. With a notification that is when its
  /// batch ends, and it has then failed if the notification has.
  virtual void concluded(const Task& /*task*/) {}
  /// The lane has a batch due that it cannot submit, as it has no handle; or no longer has.
  virtual void blocked(LaneIndex /*lane*/, bool /*is_blocked*/) {}
  /// The lane has a batch due, and its source is frozen or down.
  virtual void missedBatch(LaneIndex /*lane*/) {}
  virtual void neverSent(const Unsent& /*unsent*/) {}
  virtual void batchRead(const BatchReading& /*reading*/) {}
  virtual void notified(const Notice& /*notice*/) {}
  virtual void opened(const Opening& /*opening*/) {}
  /// Memory has changed where no task had leave to change it.
  virtual void damaged(const Damage& /*damage*/) {}

  /// A call that takes a callback was made. Each has a new `id`.
  virtual void called(std::uint64_t /*id*/, NodeIndex /*node*/, std::string_view /*call*/) {}
  virtual void calledBack(std::uint64_t /*id*/) {}
  /// A call that cannot fail, as it was made, failed.
  virtual void callFailed(NodeIndex /*node*/, std::string_view /*call*/, const Status& /*why*/) {}
  virtual void emitted(const EngineEvent& /*event*/) {}
  /// The node's RDMA device was used in a way that a real one would punish.
  virtual void misused(NodeIndex /*node*/, std::string_view /*what*/) {}

  /// A process of the node's has started.
  virtual void started(NodeIndex /*node*/) {}
  /// What a running node holds, now and then.
  virtual void counted(NodeIndex /*node*/, const Holdings& /*holdings*/) {}
  /// Its engine has been destroyed, and this is left.
  virtual void exited(NodeIndex /*node*/, const Holdings& /*left*/) {}

  /// A live node's process has exited, and this was found.
  virtual void leaked(NodeIndex /*node*/, std::string_view /*what*/) {}
  /// A live node's process has ended or hung, and no fault was the cause. The run is given up.
  virtual void died(NodeIndex /*node*/, std::string_view /*cause*/) {}
  /// A call of the node's library has not returned, though no fault holds it up. Likewise.
  virtual void hung(NodeIndex /*node*/, std::string_view /*call*/, Duration /*waited*/) {}

  /// So many events have run without the clock moving, and the run is given up.
  virtual void stuck(std::uint64_t /*events*/) {}
  /// The time to recover is over, or all is well; the nodes still run.
  virtual void settled() {}
  /// The nodes have had their time to shut down. Those that have not are destroyed next.
  virtual void finished() {}
};

}  // namespace moonquake::harness
