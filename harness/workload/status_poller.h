// Follows a lane's batches to their end. It polls one when the engine says so, and otherwise only
// once its deadline and the grace have passed, so a lost wake-up is not papered over.
#pragma once

#include "harness/workload/flow_pair.h"
#include "harness/workload/segment_opener.h"
#include "harness/workload/workload_app.h"

#include <functional>
#include <memory>
#include <vector>

namespace moonquake::harness {

class Poller {
 public:
  /// `on_end` runs when a batch has read terminal and its seat is free.
  Poller(App& app, Lane& lane, Link& link, std::function<void(bool completed)> on_end);

  /// Gives the seat, which is loaded, a batch of the engine's.
  BatchID allocate(Seat& seat);
  /// That batch has been submitted, through `handle`.
  void follow(Seat& seat, const Handle& handle);
  /// Frees the batch, if any, that an idle seat has kept.
  void release(Seat& seat);
  void freeInFlight(Seat& seat);
  bool probing() const;

  void windUp();
  void abandon();

 private:
  void poll(Seat& seat);
  bool readTasks(Seat& seat);
  void readBatch(Seat& seat);
  void endTask(Seat& seat, std::size_t index, Task::Fate fate, TransferStatusEnum status);
  void endUnread(Seat& seat, Task::Fate fate);
  /// The seat's batch has ended, as `status`.
  void endBatch(Seat& seat, TransferStatusEnum status);
  void conclude(const Task& task);
  void pollOverdue();
  void wakeAt(TimePoint when);

  App& app_;
  Lane& lane_;
  Link& link_;
  History& history_;
  std::function<void(bool completed)> on_end_;
  std::unique_ptr<Timer> overdue_timer_;
  TimePoint wake_ = TimePoint::max();
  std::vector<TransferStatus> statuses_;
};

}  // namespace moonquake::harness
