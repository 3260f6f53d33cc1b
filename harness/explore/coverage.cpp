#include "harness/explore/coverage.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "harness/explore/generator.h"

namespace moonquake::explore {
namespace {

using harness::EngineEvent;
using enum EventType;
using enum FailureReason;

constexpr Duration kJustBefore = std::chrono::microseconds(30);

struct Path {
  std::string_view name;
  EventType event;
  TransportType transport = UNSPEC;  ///< Any.
  FailureReason reason = kNone;      ///< Any.
  std::optional<bool> on_a_nic{};

  bool takenIn(const EngineEvent& seen) const {
    return seen.type == event && (transport == UNSPEC || seen.transport == transport) &&
           (reason == kNone || seen.reason == reason) && on_a_nic != (seen.nic < 0);
  }
};

constexpr auto kPaths = std::to_array<Path>({
    {"a rail goes down", kRailDown},
    {"a rail passes its probe", kRailUp},
    {"slices move to another rail", kFailover, RDMA, kNone, true},
    {"a task leaves RDMA, which has no path", kFailover, RDMA, kUnreachable},
    {"a task leaves RDMA, which refused it", kFailover, RDMA, kRefused},
    {"a task leaves RDMA, which failed it", kFailover, RDMA, kTransport},
    {"a task leaves RDMA, which timed it out", kFailover, RDMA, kTimeout},
    {"a task leaves RDMA, which damaged it", kFailover, RDMA, kCorrupt},
    {"a task leaves TCP, which has no path", kFailover, TCP, kUnreachable},
    {"a task leaves TCP, which refused it", kFailover, TCP, kRefused},
    {"a task leaves TCP, which failed it", kFailover, TCP, kTransport},
    {"an abandoned QP is fenced", kFenceSent, RDMA},
    {"an abandoned stream is fenced", kFenceSent, TCP},
    {"a fence is confirmed", kFenceConfirmed},
    {"a bad message is rejected", kMessageRejected},
    {"a task times out", kTaskFailed, UNSPEC, kTimeout},
    {"a task is cancelled on RDMA", kTaskFailed, RDMA, kCanceled},
    {"a task is cancelled on TCP", kTaskFailed, TCP, kCanceled},
    {"a task is stale on RDMA", kTaskFailed, RDMA, kStale},
    {"a task is stale on TCP", kTaskFailed, TCP, kStale},
    {"a task is fenced", kTaskFailed, UNSPEC, kFenced},
    {"a task finds its peer down", kTaskFailed, UNSPEC, kPeerDown},
    {"a task loses its local buffer", kTaskFailed, UNSPEC, kUnregistered},
    {"a task is refused by its last transport", kTaskFailed, UNSPEC, kRefused},
    {"a task stays corrupt", kTaskFailed, UNSPEC, kCorrupt},
});

std::size_t pairIndex(const harness::ActionSpec* action, EventType event) {
  static const auto kActions = harness::actionSpecs();
  static const std::size_t kEvents = eventTypes().size();
  return (std::ranges::find(kActions, action) - kActions.begin()) * kEvents +
         static_cast<std::size_t>(event);
}

void addOne(std::uint64_t& count) {
  std::atomic_ref(count).fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

class Reach::Watcher : public harness::Witness {
 public:
  Watcher(const Reach& reach, const harness::History& history) : reach_(reach), history_(history) {}

  void emitted(const EngineEvent& event) override {
    times_[static_cast<std::size_t>(event.type)].push_back(history_.now());
    for (std::size_t i = 0; i < kPaths.size(); ++i) {
      if (kPaths[i].takenIn(event)) addOne(reach_.path_events_[i]);
    }
  }

  void settled() override {
    std::vector<bool> seen(reach_.pairs());
    for (const harness::Spell& spell : history_.spells()) {
      for (const EventType type : eventTypes()) {
        const std::vector<TimePoint>& times = times_[static_cast<std::size_t>(type)];
        const auto next = std::ranges::lower_bound(times, spell.begin - kJustBefore);
        if (next == times.end() || *next > spell.begin) continue;
        seen[pairIndex(spell.fault->action, type)] = true;
      }
    }
    for (std::size_t pair = 0; pair < seen.size(); ++pair) {
      if (seen[pair]) addOne(reach_.pair_runs_[pair]);
    }
  }

 private:
  const Reach& reach_;
  const harness::History& history_;
  std::vector<std::vector<TimePoint>> times_{eventTypes().size()};
};

Reach::Reach()
    : tries_(harness::actionSpecs().size() * eventTypes().size()),
      memory_((pairs() + kPaths.size()) * sizeof(std::uint64_t), harness::Arena::kShared),
      pair_runs_(reinterpret_cast<std::uint64_t*>(memory_.memory().data()), pairs()),
      path_events_(pair_runs_.data() + pairs(), kPaths.size()) {}

std::unique_ptr<harness::Witness> Reach::witness(const harness::History& history) const {
  return std::make_unique<Watcher>(*this, history);
}

std::uint64_t Reach::choose(std::uint64_t first, std::uint64_t count) {
  std::uint64_t best_seed = first;
  std::uint64_t best_promise = 0;
  std::optional<std::size_t> best_pair;
  for (std::uint64_t seed = first; seed - first < count; ++seed) {
    for (const Aim& aim : aimsOf(seed)) {
      if (!aim.event) continue;
      // Tries count against a pair too, or one that cannot happen would be chased for ever.
      const std::size_t pair = pairIndex(aim.action, *aim.event);
      const std::uint64_t promise = UINT32_MAX / (1 + 4 * pair_runs_[pair] + tries_[pair]);
      if (promise <= best_promise) continue;
      best_seed = seed;
      best_promise = promise;
      best_pair = pair;
    }
  }
  if (best_pair) ++tries_[*best_pair];
  return best_seed;
}

std::size_t Reach::pairsReached() const { return pairs() - std::ranges::count(pair_runs_, 0); }

std::vector<std::string> Reach::pathsNeverReached() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < kPaths.size(); ++i) {
    if (path_events_[i] == 0) names.emplace_back(kPaths[i].name);
  }
  return names;
}

}  // namespace moonquake::explore
