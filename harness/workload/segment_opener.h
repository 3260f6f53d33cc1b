// A lane's handle on its target: opened until it shows the buffer, and again when it goes stale.
//
// A flow by name keeps one named segment, and reopens it only after a restart or a fence. It hears
// of the target's buffer out of band, as does a flow whose target registers late.
#pragma once

#include "harness/workload/flow_pair.h"
#include "harness/workload/workload_app.h"

#include <cstdint>
#include <memory>
#include <optional>

namespace moonquake::harness {

class Link {
 public:
  /// `on_open` runs whenever a batch may have become possible.
  Link(App& app, Lane& lane, Closure on_open);

  const std::optional<Handle>& handle() const { return handle_; }
  /// Whether a batch may be submitted now. A node's handle on itself is never stale, but its engine
  /// refuses a range that is not registered.
  bool ready();
  /// The latest registration of the target's that a task which is submitted now can mean, or 0.
  std::uint64_t generation() const;

  /// For a task that has just ended: whether nothing about its target excuses a failure.
  bool wasCurrent(const Task& task, const Handle& through) const;
  /// Opens the segment again if the task's end calls for that, unless this has been done.
  void onEnded(const Task& task, const Handle& through);

 private:
  void open();
  void onOpened(SegmentID id, const Opening& opening, std::uint64_t fences, bool same_life);
  void replace();
  void close();
  bool showsBuffer(SegmentID id) const;
  bool targetLivesOn(const Handle& handle) const;

  App& app_;
  Lane& lane_;
  const bool by_name_;
  Closure on_open_;
  std::unique_ptr<Timer> retry_timer_;
  Backoff backoff_ = retrySpacing();
  std::optional<Handle> handle_;
  SegmentID named_segment_ = 0;
  /// Whether the engine is sure to have heard of the buffer, in the handle's life of the target.
  bool engine_knows_buffer_ = false;
};

}  // namespace moonquake::harness
