#include "harness/lockstep/scheduler/strategy.h"

#include <algorithm>

#include "harness/lockstep/lockstep.h"

namespace moonquake::lockstep {
namespace {

constexpr std::int64_t kPriorityRange = std::int64_t{1} << 32;
/// A thread that has been runnable for this long gets the highest priority so far.
constexpr Nanos kStarvationTime = 100 * kMicrosecond;

/// A delay lasts from 1 us to 2 to the power of this, and is as likely in each power.
constexpr int kDelayPowers = 10;
/// Delays may take a quarter of the time, and this much at once, so that expectations on time hold.
/// Memory accesses have a second budget of the same size.
constexpr Nanos kMaxDelayBudget = kMaxDelay.count() / 2;
constexpr int kDelayShare = 4;
/// A site that delays does so at half of these first visits, and then ever more rarely.
constexpr double kFrequentDelayVisits = 32;

/// Delays at memory accesses may take an eighth of the time besides.
constexpr int kAccessDelayShare = 8;
/// By Sharing. Memory that only one thread has touched so far may be about to be shared.
constexpr std::array kShareBySharing{1.0 / 32, 1.0 / 4, 1.0};

double delayChance(double visits) { return 0.5 * std::min(1.0, kFrequentDelayVisits / visits); }
double preemptionChance(double rate, double visits) { return std::min(0.5, rate / visits); }

Nanos drawDelay(Thread& thread, DelayBudget& budget, int share) {
  const Nanos now = machine().now;
  const Nanos earned = (now - std::exchange(budget.updated, now)) / share;
  budget.left = std::min(budget.left + earned, kMaxDelayBudget);
  const Nanos shortest = kMicrosecond << thread.schedule_random.below(kDelayPowers);
  const auto drawn = static_cast<Nanos>(thread.schedule_random.between(shortest, 2 * shortest));
  const Nanos delay = std::min(drawn, budget.left);
  budget.left -= delay;
  return delay;
}

}  // namespace

StrategyParameters drawStrategy(std::uint64_t seed) {
  Random random(~seed);
  const double preemption_rate = 4.0 / (1 << random.below(5));
  const double delay_site_chance = 1.0 / (8 << random.below(5));
  const double access_share = 1.0 / (1 << random.below(6));
  return {preemption_rate, delay_site_chance, access_share, {kMaxDelayBudget}, {kMaxDelayBudget}};
}

void drawPriority(Thread& thread) {
  thread.priority = static_cast<std::int64_t>(thread.schedule_random.below(kPriorityRange));
}

void demote(Thread& thread) { thread.priority = --machine().strategy.lowest_priority; }

// The chances fall with the visits to a site, and not with the length of the run, so that code
// which runs once is tried as hard as a loop is.
Nanos considerPreemption(Thread& thread, std::uintptr_t site_address) {
  StrategyParameters& strategy = machine().strategy;
  Random& random = thread.schedule_random;
  SwitchSite& site = thread.process->sites[site_address];
  // The first process is the harness, whose lateness would only move the faults.
  if (site.visits++ == 0 && thread.process != machine().root)
    site.delays = random.chance(strategy.delay_site_chance);
  if (site.delays && random.chance(delayChance(site.visits)))
    return drawDelay(thread, strategy.delay_budget, kDelayShare);
  if (random.chance(preemptionChance(strategy.preemption_rate, site.visits))) demote(thread);
  return 0;
}

// The chances are as above. They are drawn from the site and its visits, and not from the thread's
// stream, so that one access more or less changes nothing elsewhere.
std::optional<Nanos> considerAccess(Thread& thread, std::uintptr_t site_address, Sharing sharing) {
  Machine& m = machine();
  StrategyParameters& strategy = m.strategy;
  AccessSite& site = thread.process->access_sites[site_address];
  if (sharing > site.sharing) site = {.sharing = sharing};
  const double share = strategy.access_share * kShareBySharing[static_cast<int>(site.sharing)];
  // Address randomisation leaves only the offset in the page the same.
  const std::uint64_t site_seed = (site_address % 4096) << 40;
  if (site.visits++ == 0)
    site.delays =
        Random(Random(m.seed).next() ^ site_seed).chance(strategy.delay_site_chance * share);
  Random random(thread.schedule_random.seed() ^ site_seed ^ site.visits);
  if (site.delays && random.chance(delayChance(site.visits)))
    return drawDelay(thread, strategy.access_delay_budget, kAccessDelayShare);
  if (random.chance(preemptionChance(strategy.preemption_rate * share, site.visits))) return 0;
  return std::nullopt;
}

bool anyThreadStarves() {
  const Machine& m = machine();
  for (const Thread* thread : m.runnable) {
    if (m.now - thread->runnable_since <= kStarvationTime) return false;
    if (!thread->process->stopped && !thread->suspended) return true;
  }
  return false;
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
