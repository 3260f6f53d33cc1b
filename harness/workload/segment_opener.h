// Maintains a flow pair's handle on its target. It opens the segment, with backoff, until that
// shows the target's buffer, and reopens it when the handle goes stale.
//
// A flow with `by_name` keeps one named segment, and reopens it only after a restart or a fence. It
// learns of the target's buffer out of band, as does a flow whose target registers late.
#pragma once

#include "harness/workload/flow_pair.h"
#include "harness/workload/workload_app.h"

#include <cstdint>
#include <memory>
#include <optional>

namespace moonquake::harness {

class SegmentOpener {
 public:
  /// `on_open` runs whenever it may have become possible to submit a batch.
  SegmentOpener(WorkloadApp& app, FlowPair& flow_pair, Closure on_open);

  const std::optional<SegmentHandleRecord>& handle() const { return handle_; }
  /// Whether a batch may be submitted now. A node's handle on itself is never stale, but its engine
  /// rejects a range that is not registered.
  bool ready();
  /// Returns the latest of the target's registrations that a task submitted now can refer to, or 0.
  std::uint64_t generation() const;

  /// For a task that has just ended, returns true if no change at its target justifies a failure.
  bool wasCurrent(const TaskRecord& task, const SegmentHandleRecord& used_handle) const;
  /// Reopens the segment if the task's result requires that, unless it has already been reopened.
  void onEnded(const TaskRecord& task, const SegmentHandleRecord& used_handle);

 private:
  void open();
  void onOpened(SegmentID id, const SegmentOpenRecord& open_record, std::uint64_t fences,
                bool same_incarnation);
  void reopen();
  void close();
  bool showsBuffer(SegmentID id) const;
  bool targetStillRunning(const SegmentHandleRecord& handle) const;

  WorkloadApp& app_;
  FlowPair& flow_pair_;
  const bool by_name_;
  Closure on_open_;
  std::unique_ptr<Timer> retry_timer_;
  Backoff backoff_ = retryBackoff();
  std::optional<SegmentHandleRecord> handle_;
  SegmentID named_segment_ = 0;
  /// Whether the engine is certain to know of the buffer, in the target's incarnation that the
  /// handle refers to.
  bool engine_knows_buffer_ = false;
};

}  // namespace moonquake::harness
