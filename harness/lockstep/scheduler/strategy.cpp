#include "harness/lockstep/scheduler/strategy.h"

#include <algorithm>

namespace moonquake::lockstep {
namespace {

constexpr std::int64_t kPriorityRange = std::int64_t{1} << 32;
/// A thread that has been runnable for this long gets the highest priority so far.
constexpr Nanos kStarvationTime = 100 * kMicrosecond;

/// A delay lasts from 1 us to 2 to the power of this, and is as likely in each power.
constexpr int kDelayPowers = 10;
/// Delays may take a quarter of the time, and this much at once, so that expectations on time hold.
constexpr Nanos kMaxDelayBudget = kMillisecond;
constexpr int kDelayShare = 4;
/// A site that delays does so at half of these first visits, and then ever more rarely.
constexpr double kFrequentDelayVisits = 32;

Nanos drawDelay(Thread& thread) {
  Machine& m = machine();
  StrategyParameters& strategy = m.strategy;
  const Nanos earned = (m.now - std::exchange(strategy.budget_time, m.now)) / kDelayShare;
  strategy.delay_budget = std::min(strategy.delay_budget + earned, kMaxDelayBudget);
  const Nanos shortest = kMicrosecond << thread.schedule_random.below(kDelayPowers);
  const auto drawn = static_cast<Nanos>(thread.schedule_random.between(shortest, 2 * shortest));
  const Nanos delay = std::min(drawn, strategy.delay_budget);
  strategy.delay_budget -= delay;
  return delay;
}

}  // namespace

StrategyParameters drawStrategy(std::uint64_t seed) {
  Random random(~seed);
  const double preemption_rate = 4.0 / (1 << random.below(5));
  const double delay_site_chance = 1.0 / (8 << random.below(5));
  return {preemption_rate, delay_site_chance, kMaxDelayBudget};
}

void drawPriority(Thread& thread) {
  thread.priority = static_cast<std::int64_t>(thread.schedule_random.below(kPriorityRange));
}

void demote(Thread& thread) { thread.priority = --machine().strategy.lowest_priority; }

// The chances fall with the visits to a site, and not with the length of the run, so that code
// which runs once is tried as hard as a loop is.
Nanos considerPreemption(Thread& thread, std::uintptr_t site_address) {
  const StrategyParameters& strategy = machine().strategy;
  Random& random = thread.schedule_random;
  SwitchSite& site = thread.process->sites[site_address];
  // The first process is the harness, whose lateness would only move the faults.
  if (site.visits++ == 0 && thread.process != machine().root)
    site.delays = random.chance(strategy.delay_site_chance);
  const double visits = site.visits;
  if (site.delays && random.chance(0.5 * std::min(1.0, kFrequentDelayVisits / visits)))
    return drawDelay(thread);
  if (random.chance(std::min(0.5, strategy.preemption_rate / visits))) demote(thread);
  return 0;
}

SharedVector<Thread*>::iterator pickRunnable() {
  Machine& m = machine();
  auto best = m.runnable.end();
  // The threads are in the order in which they became runnable.
  for (auto it = m.runnable.begin(); it != m.runnable.end(); ++it) {
    Thread& thread = **it;
    if (thread.process->stopped || thread.suspended) continue;
    if (m.now - thread.runnable_since > kStarvationTime) {
      thread.priority = kPriorityRange + m.now;
      return it;
    }
    if (best == m.runnable.end() || thread.priority > (*best)->priority) best = it;
  }
  return best;
}

}  // namespace moonquake::lockstep
