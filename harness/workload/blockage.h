// Accounts for the time in which a lane has a batch due that it cannot submit, and for the traffic
// that is lost to it.
#pragma once

#include <cstdint>

#include "harness/workload/lane.h"

namespace moonquake::harness {

class Blockage {
 public:
  explicit Blockage(Lane& lane) : lane_(lane), history_(lane.context.history) {}

  /// Each does nothing if the lane is in that state already.
  void begin();
  void end();
  /// The batch of the tick that was `due` then will never be submitted.
  void dropTick(TimePoint due) { drop(due, lane_.flow.batch.low); }

 private:
  void drop(TimePoint due, std::uint64_t tasks);
  void dropAtFullRate();
  void dropRestOfTrace();

  Lane& lane_;
  History& history_;
  TimePoint since_{};
};

}  // namespace moonquake::harness
