#include "harness/workload/blocked_time_tracker.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "harness/workload/workload_app.h"

namespace moonquake::harness {

void Blockage::begin() {
  if (std::exchange(lane_.blocked, true)) return;
  since_ = history_.now();
  history_.tell(&Witness::blocked, lane_.index, true);
}

void Blockage::end() {
  if (!lane_.blocked) return;
  if (!lane_.flow.replay.empty()) {
    dropRestOfTrace();
  } else if (!lane_.flow.interval) {
    dropAtFullRate();
  }
  lane_.blocked = false;
  lane_.last_traffic = std::max(lane_.last_traffic, std::min(history_.now(), lane_.stop));
  history_.tell(&Witness::blocked, lane_.index, false);
}

void Blockage::dropTick(TimePoint due) {
  if (!isCostOfFirstOpen(due)) drop(due, lane_.flow.batch.low);
}

// Nodes that start together open their peers before traffic starts. One that starts later, or whose
// target does, is given the same time, and that of the application's backoff.
bool Blockage::isCostOfFirstOpen(TimePoint due) const {
  if (opened_ || lane_.target.app == nullptr) return false;
  const TimePoint ready = std::max(created_, lane_.target.app->servesFrom());
  const Duration start_up = history_.origin().time_since_epoch();
  if (due < ready || due > ready + start_up + 2 * kLongestRetrySpacing) return false;
  return std::ranges::none_of(history_.spells(), [this](const Spell& spell) {
    return spell.end > created_ && spell.touches(history_.pairOf(lane_.index));
  });
}

void Blockage::drop(TimePoint due, std::uint64_t tasks) {
  const Duration blocked_for = lane_.blocked ? history_.now() - since_ : Duration(0);
  history_.tell(&Witness::neverSent, Unsent{lane_.index, tasks, due, blocked_for});
}

// Such a flow has no ticks, so it loses what a flow of the default rate would.
void Blockage::dropAtFullRate() {
  constexpr Duration kInterval = std::chrono::milliseconds(10);
  const bool stopped = history_.now() >= lane_.stop;
  const TimePoint until = stopped ? lane_.stop : history_.now() - kInterval;
  for (TimePoint due = since_; due < until; due += kInterval) dropTick(due);
}

// A trace's tasks wait their turn, so they are lost only if the flow stops first.
void Blockage::dropRestOfTrace() {
  if (history_.now() < lane_.stop) return;
  for (const TracedTask& task : lane_.unreplayed) {
    if (lane_.start + task.at < lane_.stop) drop(lane_.start + task.at, 1);
  }
}

}  // namespace moonquake::harness
