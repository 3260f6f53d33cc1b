// Drives one lane for one life of its initiator: it decides when a batch goes, and submits it.
// After healing it sends probes in place of the flow's batches, until one completes.
#pragma once

#include "harness/workload/blocked_time_tracker.h"
#include "harness/workload/flow_pair.h"
#include "harness/workload/segment_opener.h"
#include "harness/workload/status_poller.h"
#include "harness/workload/workload_app.h"

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

namespace moonquake::harness {

class Sender {
 public:
  Sender(App& app, Lane& lane);

  NodeIndex target() const { return lane_.target.index; }

  /// Submits whatever is due and can go.
  void feed();

  /// Each returns how many batches had a task in flight.
  std::size_t cancelBatches();
  std::size_t freeBatches();
  /// Returns whether the next task will be aimed past the target's buffer. A file has no such
  /// place.
  bool misaim() { return misaims_ = !lane_.flow.to_file; }

  /// The engine has shut down: reads the last statuses, and frees the batches.
  void windUp() { poller_.windUp(); }
  /// The engine is gone, and its tasks with it.
  void abandon();

 private:
  void tick();
  void armTick();
  /// Whether the flow has a batch due, whatever is in flight.
  bool isDue() const;
  bool wantsBatch();
  void dropOwedTick();
  bool submitBatch();
  /// The batch that was due lacked a buffer, or room in the engine's queue.
  void holdBack();
  /// `traced` gives its shape, if it is not null.
  Task drawTask(bool probe, Duration timeout, const TracedTask* traced);
  void batchEnded(bool completed);
  void pause(Duration time);

  App& app_;
  Lane& lane_;
  History& history_;
  Link link_;
  Poller poller_;
  Blockage blockage_{lane_};
  std::unique_ptr<Timer> tick_timer_;
  std::unique_ptr<Timer> pause_timer_;
  Duration probe_timeout_;
  std::vector<Request> requests_;
  std::optional<TimePoint> owed_tick_;  ///< It came then, and waits for a handle.
  bool owed_probe_ = false;
  bool paused_ = false;
  bool misaims_ = false;
  Duration lag_ = history_.lag();  ///< As of the end of the last pause.
};

}  // namespace moonquake::harness
