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

constexpr Duration kPairingWindow = std::chrono::microseconds(30);

struct RecoveryCoveragePoint {
  std::string_view name;
  EventType event;
  TransportType transport = UNSPEC;  ///< UNSPEC matches any transport.
  FailureReason reason = kNone;      ///< kNone matches any reason.
  std::optional<bool> on_a_nic{};

  bool matches(const EngineEvent& seen) const {
    return seen.type == event && (transport == UNSPEC || seen.transport == transport) &&
           (reason == kNone || seen.reason == reason) && on_a_nic != (seen.nic < 0);
  }
};

constexpr auto kRecoveryPaths = std::to_array<RecoveryCoveragePoint>({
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

void addOne(std::uint64_t& count) {
  std::atomic_ref(count).fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

class Coverage::CoverageObserver : public harness::RunObserver {
 public:
  CoverageObserver(const Coverage& coverage, const harness::RunHistory& history)
      : coverage_(coverage), history_(history) {}

  void onEngineEvent(const EngineEvent& event) override {
    times_[static_cast<std::size_t>(event.type)].push_back(history_.now());
    for (std::size_t i = 0; i < kRecoveryPaths.size(); ++i) {
      if (kRecoveryPaths[i].matches(event)) addOne(coverage_.path_events_[i]);
    }
  }

  void onRecoveryEnded() override {
    std::vector<bool> seen(coverage_.pairs());
    for (const harness::FaultInterval& interval : history_.faultIntervals()) {
      for (const EventType type : eventTypes()) {
        const std::vector<TimePoint>& times = times_[static_cast<std::size_t>(type)];
        const auto next = std::ranges::lower_bound(times, interval.begin - kPairingWindow);
        if (next == times.end() || *next > interval.begin) continue;
        if (const auto pair = coverage_.pairIndex(interval.fault->action, type)) seen[*pair] = true;
      }
    }
    for (std::size_t pair = 0; pair < seen.size(); ++pair) {
      if (seen[pair]) addOne(coverage_.pair_runs_[pair]);
    }
  }

 private:
  const Coverage& coverage_;
  const harness::RunHistory& history_;
  std::vector<std::vector<TimePoint>> times_{eventTypes().size()};
};

Coverage::Coverage(ScenarioSpace space)
    : space_(std::move(space)),
      tries_(space_.actions.size() * space_.events.size()),
      memory_((pairs() + kRecoveryPaths.size()) * sizeof(std::uint64_t), harness::Arena::kShared),
      pair_runs_(reinterpret_cast<std::uint64_t*>(memory_.memory().data()), pairs()),
      path_events_(pair_runs_.data() + pairs(), kRecoveryPaths.size()) {}

std::unique_ptr<harness::RunObserver> Coverage::makeObserver(
    const harness::RunHistory& history) const {
  return std::make_unique<CoverageObserver>(*this, history);
}

std::uint64_t Coverage::chooseSeed(std::uint64_t first, std::uint64_t count) {
  std::uint64_t best_seed = first;
  std::uint64_t best_score = 0;
  std::optional<std::size_t> best_pair;
  for (std::uint64_t seed = first; seed - first < count; ++seed) {
    for (const PlannedFault& planned : plannedFaultsOf(seed, space_)) {
      if (!planned.event) continue;
      // Tries lower a pair's score too, or a pair that cannot occur would be chosen forever.
      const std::size_t pair = pairIndex(planned.action, *planned.event).value();
      const std::uint64_t score = UINT32_MAX / (1 + 4 * pair_runs_[pair] + tries_[pair]);
      if (score <= best_score) continue;
      best_seed = seed;
      best_score = score;
      best_pair = pair;
    }
  }
  if (best_pair) ++tries_[*best_pair];
  return best_seed;
}

std::optional<std::size_t> Coverage::pairIndex(const harness::ActionSpec* action,
                                               EventType event) const {
  const auto row = std::ranges::find(space_.actions, action);
  const auto column = std::ranges::find(space_.events, event);
  if (row == space_.actions.end() || column == space_.events.end()) return std::nullopt;
  return (row - space_.actions.begin()) * space_.events.size() + (column - space_.events.begin());
}

std::size_t Coverage::pairsCovered() const { return pairs() - std::ranges::count(pair_runs_, 0); }

std::vector<std::string> Coverage::uncoveredPaths() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < kRecoveryPaths.size(); ++i) {
    if (path_events_[i] == 0) names.emplace_back(kRecoveryPaths[i].name);
  }
  return names;
}

}  // namespace moonquake::explore
