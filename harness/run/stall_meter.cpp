#include "harness/run/stall_meter.h"

#include <algorithm>

namespace moonquake::harness {

void StallMeter::submitted(const Task& task) {
  if (!task.probe) ++update(task.lane).outstanding;
}

void StallMeter::concluded(const Task& task) {
  if (task.probe) return;
  Wait& wait = update(task.lane);
  --wait.outstanding;
  if (task.completed()) {
    wait.since = history_.now();
    wait.causes.erase({task.lane, Cause::kFailed});
    wait.causes.erase({task.lane, Cause::kMissed});
  } else if (!task.recalled) {
    const LaneSpec& lane = history_.lanes()[task.lane];
    wait.causes[{task.lane, Cause::kFailed}] =
        lane.trace.empty() ? lane.stop : std::min(lane.stop, lane.start + lane.trace.back().at);
  }
}

void StallMeter::blocked(LaneIndex lane, bool is_blocked) {
  Wait& wait = update(lane);
  if (is_blocked) {
    wait.causes[{lane, Cause::kBlocked}] = history_.lanes()[lane].stop;
  } else {
    wait.causes.erase({lane, Cause::kBlocked});
  }
}

void StallMeter::missedBatch(LaneIndex lane) {
  update(lane).causes[{lane, Cause::kMissed}] = history_.lanes()[lane].stop;
}

StallMeter::Stall StallMeter::longest() const {
  Stall longest = longest_;
  for (const auto& [pair, wait] : waits_) keepLonger(longest, {pair.first, pair.second}, wait);
  return longest;
}

StallMeter::Wait& StallMeter::update(LaneIndex lane) {
  const NodePair pair = history_.pairOf(lane);
  Wait& wait = waits_[{pair.from, pair.to}];
  keepLonger(longest_, pair, wait);
  if (endOf(wait) < history_.now()) wait.since = history_.now();
  return wait;
}

TimePoint StallMeter::endOf(const Wait& wait) const {
  if (wait.outstanding > 0) return history_.now();
  TimePoint end = wait.since;
  for (const auto& [cause, until] : wait.causes) end = std::max(end, until);
  return std::min(end, history_.now());
}

void StallMeter::keepLonger(Stall& longest, NodePair pair, const Wait& wait) const {
  const Paths::Period part{std::max(wait.since, bounds_.from), std::min(endOf(wait), bounds_.to)};
  if (part.length() > longest.period.length()) longest = {pair, part};
}

}  // namespace moonquake::harness
