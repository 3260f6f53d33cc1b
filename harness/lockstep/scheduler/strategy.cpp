#include "harness/lockstep/scheduler/strategy.h"

#include <algorithm>
#include <array>
#include <utility>

#include "harness/lockstep/lockstep.h"
#include "harness/lockstep/scheduler/scheduler.h"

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
/// With no budget, the busiest sites would otherwise take up most of a thread's time.
constexpr double kFrequentLongDelayVisits = 12;

/// Delays at memory accesses may take an eighth of the time besides.
constexpr int kAccessDelayShare = 8;
constexpr std::array kShareByExposure{0.0, 1.0 / 32, 1.0 / 4, 1.0};

/// Long delays span this many powers of two.
constexpr int kLongDelayPowers = 5;

/// In a process that has instrumented code, the rest is the harness or a system library.
constexpr double kUninstrumentedShare = 1.0 / 8;

/// A thread that takes a lock again may act on what it saw under the first hold.
constexpr double kRelockShare = 4;

double delayChance(double visits) {
  const double frequent_visits =
      machine().strategy.long_delays ? kFrequentLongDelayVisits : kFrequentDelayVisits;
  return 0.5 * std::min(1.0, frequent_visits / visits);
}
double preemptionChance(double rate, double visits) { return std::min(0.5, rate / visits); }

// A race needs another thread to do its part within the delay. So some threads are never delayed,
// and neither is one whose lock another waits for.
Nanos drawLongDelay(Thread& thread, const LongDelays& delays) {
  if (thread.blocks_another || !Random(~thread.schedule_random.seed()).chance(delays.thread_chance))
    return 0;
  const Nanos longest = delays.longest >> thread.schedule_random.below(kLongDelayPowers);
  return static_cast<Nanos>(thread.schedule_random.between(longest / 2, longest));
}

Nanos drawDelay(Thread& thread, DelayBudget& budget, int share) {
  if (const auto& long_delays = machine().strategy.long_delays)
    return drawLongDelay(thread, *long_delays);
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

StrategyParameters drawStrategy(std::uint64_t seed, bool long_delays) {
  Random random(~seed);
  const double preemption_rate = 4.0 / (1 << random.below(5));
  const double delay_site_chance = 1.0 / (8 << random.below(5));
  const double access_share = 1.0 / (1 << random.below(6));
  StrategyParameters strategy{
      preemption_rate, delay_site_chance, access_share, {kMaxDelayBudget}, {kMaxDelayBudget}};
  if (!long_delays) return strategy;
  // The longer the delays, the fewer sites have them, so that a run still gets work done.
  const std::uint64_t length = random.below(4);
  strategy.delay_site_chance = 1.0 / (4 << random.between(length == 0 ? 0 : length - 1, 3));
  strategy.long_delays = {500 * kMicrosecond << length, random.oneOf({0.25, 0.5, 0.5, 0.75})};
  return strategy;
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
  double share = 1;
  if (!std::exchange(thread.made_access, false) && !thread.process->shadow_memory.empty())
    share = kUninstrumentedShare;
  if (std::exchange(thread.relocks, false) && strategy.long_delays) share *= kRelockShare;
  // The first process is the harness, whose lateness would only move the faults.
  if (site.visits++ == 0 && thread.process != machine().root)
    site.delays = random.chance(strategy.delay_site_chance * share);
  if (site.delays && random.chance(delayChance(site.visits)))
    return drawDelay(thread, strategy.delay_budget, kDelayShare);
  if (random.chance(preemptionChance(strategy.preemption_rate, site.visits))) demote(thread);
  return 0;
}

// The chances are as above. They are drawn from the site and its visits, and not from the thread's
// stream, so that one access more or less changes nothing elsewhere.
std::optional<Nanos> considerAccess(Thread& thread, std::uintptr_t site_address,
                                    Exposure exposure) {
  StrategyParameters& strategy = machine().strategy;
  thread.made_access = true;
  // These are most accesses, and a seed with a small share would hardly ever choose one.
  if (exposure == Exposure::kOneThread && strategy.long_delays && strategy.access_share < 0.5)
    return std::nullopt;
  AccessSite& site = thread.process->access_sites[site_address];
  if (exposure > site.exposure) site = {.exposure = exposure};
  const double share = strategy.access_share * kShareByExposure[static_cast<int>(site.exposure)];
  // Address randomisation leaves only the offset in the page the same.
  const std::uint64_t site_seed = (site_address % 4096) << 40;
  if (site.visits++ == 0) {
    const std::uint64_t process_seed = thread.process->threads.front()->schedule_random.seed();
    site.delays = Random(~process_seed ^ site_seed).chance(strategy.delay_site_chance * share);
  }
  Random random(thread.schedule_random.seed() ^ site_seed ^ site.visits);
  if (site.delays && random.chance(delayChance(site.visits)))
    return drawDelay(thread, strategy.access_delay_budget, kAccessDelayShare);
  // This is `preemptionChance`, without a division for every access.
  const double draw = static_cast<double>(random.next() >> 11) * 0x1p-53;
  if (draw * site.visits < strategy.preemption_rate * share && draw < 0.5) return 0;
  return std::nullopt;
}

void onLockContended(Thread& owner) {
  // Now and then the owner stays, since a race may need the waiter to be late as well.
  if (!machine().strategy.long_delays || currentThread().schedule_random.percent(20)) return;
  owner.blocks_another = true;
  if (owner.waiting == WaitReason::kDescheduled && owner.timeout.entry) wake(owner);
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
