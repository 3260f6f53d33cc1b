// Polls a flow pair's batches until they end. It polls a batch when the engine reports progress,
// and otherwise only after the deadline and `kDeadlineGrace` have passed, so that polling does not
// hide a lost wake-up.
#pragma once

#include "harness/workload/flow_pair.h"
#include "harness/workload/segment_opener.h"
#include "harness/workload/workload_app.h"

#include <functional>
#include <memory>
#include <vector>

namespace moonquake::harness {

class StatusPoller {
 public:
  /// `on_end` runs when a batch has returned a terminal status and its buffers are idle.
  StatusPoller(WorkloadApp& app, FlowPair& flow_pair, SegmentOpener& opener,
               std::function<void(bool completed)> on_end);

  /// Allocates an engine batch for the tasks that have been loaded into `buffers`.
  BatchID allocate(BatchBuffers& buffers);
  /// Starts tracking that batch, which has been submitted through `handle`.
  void track(BatchBuffers& buffers, const SegmentHandleRecord& handle);
  /// Frees the engine batch, if any, that idle buffers have kept.
  void release(BatchBuffers& buffers);
  void freeInFlight(BatchBuffers& buffers);
  bool probing() const;

  void finishAfterShutdown();
  void abandon();

 private:
  void poll(BatchBuffers& buffers);
  bool readTasks(BatchBuffers& buffers);
  void readBatch(BatchBuffers& buffers);
  void endTask(BatchBuffers& buffers, std::size_t index, TaskRecord::State state,
               TransferStatusEnum status);
  void endUnread(BatchBuffers& buffers, TaskRecord::State state);
  /// Ends the batch in `buffers` with that status.
  void endBatch(BatchBuffers& buffers, TransferStatusEnum status);
  void publishOutcome(const TaskRecord& task);
  void pollOverdue();
  void wakeAt(TimePoint when);

  WorkloadApp& app_;
  FlowPair& flow_pair_;
  SegmentOpener& opener_;
  RunHistory& history_;
  std::function<void(bool completed)> on_end_;
  std::unique_ptr<Timer> overdue_timer_;
  TimePoint next_wake_ = TimePoint::max();
  std::vector<TransferStatus> statuses_;
};

}  // namespace moonquake::harness
