// A lane's handle on its target: opened until it shows the buffer, and again when it goes stale.
#pragma once

#include "harness/workload/app.h"
#include "harness/workload/lane.h"

#include <cstdint>
#include <memory>
#include <optional>

namespace moonquake::harness {

class Link {
 public:
  /// `on_open` runs whenever there is a new handle.
  Link(App& app, const Lane& lane, Closure on_open);

  const std::optional<Handle>& handle() const { return handle_; }
  /// Closes that handle and opens another, unless this has been done.
  void replace(SegmentID id);
  void close();
  /// Whether a batch may be submitted now. A node's handle on itself is never stale, but its engine
  /// refuses a range that is not registered.
  bool ready();

 private:
  void open();
  bool showsBuffer(SegmentID id) const;

  App& app_;
  const Lane& lane_;
  Closure on_open_;
  std::unique_ptr<Timer> retry_timer_;
  Backoff backoff_ = retrySpacing();
  std::optional<Handle> handle_;
};

}  // namespace moonquake::harness
