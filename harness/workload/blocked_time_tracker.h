// Accounts for the time in which a lane has a batch due that it cannot submit, and for the traffic
// that is lost to it.
#pragma once

#include <cstdint>

#include "harness/workload/flow_pair.h"

namespace moonquake::harness {

class Blockage {
 public:
  explicit Blockage(Lane& lane) : lane_(lane), history_(lane.context.history) {}

  /// Each does nothing if the lane is in that state already.
  void begin();
  void end();
  /// The batch of the tick that was `due` then will never be submitted.
  void dropTick(TimePoint due);
  /// The lane has had a handle, so what it loses from now on is not the cost of opening one.
  void markOpened() { opened_ = true; }

 private:
  void drop(TimePoint due, std::uint64_t tasks);
  bool isCostOfFirstOpen(TimePoint due) const;
  void dropAtFullRate();
  void dropRestOfTrace();

  Lane& lane_;
  History& history_;
  const TimePoint created_ = history_.now();
  TimePoint since_{};
  bool opened_ = false;
};

}  // namespace moonquake::harness
