#include "engine/transports/rdma/rail_set.h"

#include <algorithm>
#include <utility>

#include "engine/transports/rdma/nic_report.h"

namespace moonquake::rdma {
namespace {

constexpr std::size_t kMaxPeerNics = 64;
/// A silence of this many watchdog periods may still be a pause of a lossless link.
constexpr int kLongestPausePeriods = 4;

void addNew(std::vector<Rail*>& to, const std::vector<Rail*>& rails) {
  for (Rail* rail : rails) {
    if (std::ranges::count(to, rail) == 0) to.push_back(rail);
  }
}

void merge(RailSet::Route& to, const RailSet::Route& route) {
  addNew(to.carriers, route.carriers);
  addNew(to.wanted, route.wanted);
  addNew(to.expected, route.expected);
}

}  // namespace

RailSet::RailSet(PeerChannel& channel, NicList nics, EndpointCache& cache,
                 const PeerTable& all_peers, RkeyCache& rkeys)
    : channel_(channel),
      nics_(nics),
      cache_(cache),
      all_peers_(all_peers),
      rkeys_(rkeys),
      local_faults_(channel.runtime().settings.rdma.watchdog),
      remote_faults_(channel.runtime().settings.rdma.watchdog) {}

void RailSet::onPeerNicInfo(const PeerNicInfo& nics) {
  // The number of an incarnation's NICs never changes.
  const bool first = peerNicCount() == 0;
  if (first ? nics.nics.size() > kMaxPeerNics : nics.nics.size() != peerNicCount()) return;
  if (nics == peer_nics_) return;
  // Rkeys can be older than even the first description.
  if (nics.reopen_count != peer_nics_.reopen_count) rkeys_.invalidateAll();
  for (const auto& rail : rails_) {
    const std::uint32_t nic = rail->pair().remote;
    if (nics.nics[nic] != peer_nics_.nics[nic]) rail->cancelBackoff();
  }
  peer_nics_ = nics;
  local_nics_.clear();
  channel_.peer().ref()->rails = static_cast<int>(std::max(nics_.size(), peerNicCount()));
  onRailChanged();
}

void RailSet::onNicUp(const Nic& nic) {
  for (const auto& rail : rails_) {
    if (&rail->nic() == &nic) rail->cancelBackoff();
  }
  onRailChanged();
}

void RailSet::onDeadlineMissed(Duration timeout) {
  // No other pair of NICs would meet a deadline that the control connection could not.
  if (timeout < 2 * channel_.peer().roundTrip()) return;
  needed_latency_ = timeout;
  for (const auto& rail : rails_) rail->updateSlow();
}

void RailSet::onRailChanged() {
  changed_ = true;
  channel_.scheduleAdvance();
}

const std::vector<Rail*>& RailSet::railsOf(NicPair pair) {
  std::vector<Rail*>& rails = by_pair_[pair];
  while (rails.size() < channel_.runtime().settings.rdma.qps_per_rail) {
    Rail::Delegate& delegate = *this;
    rails_.push_back(std::make_unique<Rail>(channel_, delegate, cache_, *nics_[pair.local],
                                            pair.remote, rails.empty()));
    rails.push_back(rails_.back().get());
  }
  return rails;
}

PairState RailSet::stateOf(NicPair pair) const {
  const auto found = by_pair_.find(pair);
  if (found == by_pair_.end()) return {};
  const auto rank = [](const Rail* rail) {
    const PairState state = rail->state();
    return std::tuple(!state.up, state.failed, state.overdue);
  };
  return std::ranges::min(found->second, {}, rank)->state();
}

void RailSet::plan(const RouteKey& key, Route& route) {
  const RailPlan plan = pairing_.plan(key.local, key.remote, route.demand,
                                      [this](NicPair pair) { return stateOf(pair); });
  const auto rails_of = [this](const std::vector<NicPair>& pairs) {
    std::vector<Rail*> rails;
    for (const NicPair& pair : pairs) addNew(rails, railsOf(pair));
    return rails;
  };
  const bool had_carriers = !route.carriers.empty();
  route.carriers = rails_of(plan.carriers);
  std::erase_if(route.carriers, [](const Rail* rail) { return !rail->up(); });
  route.wanted = rails_of(plan.wanted);
  route.expected = rails_of(plan.expected);
  merge(all_routes_, route);
  if (!had_carriers && !route.carriers.empty()) channel_.resumePostponed();
}

void RailSet::replanAll() {
  if (std::vector<NicDescription> local = describeNics(nics_); local != local_nics_) {
    local_nics_ = std::move(local);
    pairing_ = NicPairing(local_nics_, peer_nics_.nics);
  }
  // A route is forgotten only when others have been used since. If all tasks have moved to another
  // transport, the last ones' rails are still retried.
  TimePoint last_used{};
  for (const auto& [key, route] : routes_) last_used = std::max(last_used, route.last_used);
  std::erase_if(routes_, [last_used](const auto& entry) {
    return last_used - entry.second.last_used > PathHealth::kMaxTimeout;
  });
  all_routes_ = {};
  for (auto& [key, route] : routes_) plan(key, route);
  for (const auto& rail : rails_) {
    const auto [local, remote] = rail->pair();
    rail->setWanted(std::ranges::count(all_routes_.wanted, rail.get()) > 0 ||
                    !local_nics_[local].up || !peer_nics_.nics[remote].up);
  }
}

void RailSet::maintain() {
  if (peerNicCount() == 0 || !std::exchange(changed_, false)) return;
  replanAll();
  for (const auto& [key, route] : routes_) connect(route, route.starved);
}

const RailSet::Route& RailSet::use(const RouteKey& key, std::size_t slices, TimePoint now) {
  const auto [position, is_new] = routes_.try_emplace(key);
  Route& route = position->second;
  RailDemand& demand = route.demand;
  if (is_new) demand = {.first_nic = demand.width * otherPeersOfEitherEnd(), .turn = key.turn};
  // More rails connect only once one is up, so that at a busy target no peer's first rail waits for
  // another's last.
  const std::size_t width =
      route.carriers.empty() ? 0 : std::min(slices, std::max(nics_.size(), peerNicCount()));
  if (is_new || width > demand.width) {
    demand.width = std::max(demand.width, width);
    plan(key, route);
  }
  route.last_used = now;
  if (route.carriers.empty()) any_starved_ = route.starved = true;
  connect(route, true);
  return route;
}

void RailSet::clearStarved() {
  if (!std::exchange(any_starved_, false)) return;
  for (auto& [key, route] : routes_) route.starved = false;
}

void RailSet::connect(const Route& route, bool has_work) {
  // Work that has moved to another transport never asks for a rail, so after a failure the rails
  // connect without it.
  const auto failed = [](const auto& rail) { return rail->health().failed(); };
  const bool recovering = route.carriers.empty() && std::ranges::any_of(rails_, failed);
  for (Rail* rail : route.wanted) {
    if (has_work || recovering || failed(rail)) rail->maintain(has_work && route.carriers.empty());
  }
}

bool RailSet::peerStarved() const { return channel_.peer().hasSession() && any_starved_; }

Duration RailSet::silenceOf(const Route& route, TimePoint now) {
  Duration shortest = Duration::max();
  for (const Rail* rail : route.expected) {
    const PairState state = rail->state();
    if (state.untried()) continue;  // It is waiting for a cache slot, and shows nothing.
    if (!state.failed && !state.overdue) return Duration(0);
    shortest = std::min(
        shortest, state.failed || state.up ? rail->health().silence(now) : now - state.last_tried);
  }
  return shortest == Duration::max() ? Duration(0) : shortest;
}

std::string RailSet::whyNoPair() const {
  if (pairing_.anyPair()) return "no pair of NICs whose ports are up has both buffers";
  if (std::ranges::none_of(local_nics_, &NicDescription::up))
    return nics_.front()->portStatus().withContext(nics_.front()->name()).message();
  return "the peer has no port up that is of the same kind as ours";
}

TaskFailure RailSet::downCause(const Route& route, TimePoint now) const {
  if (route.wanted.empty()) return {FailureReason::kUnreachable, whyNoPair()};
  if (!std::ranges::all_of(route.expected, [](Rail* rail) { return rail->health().down(); }))
    return {};
  // Errors leave no doubt. Silence may be a pause, and other pairs may yet connect.
  const bool refused = std::ranges::all_of(route.wanted, [](const Rail* rail) {
    return rail->health().failed() && !rail->health().timedOut();
  });
  const Duration longest_pause = kLongestPausePeriods * channel_.runtime().settings.rdma.watchdog;
  return refused || silenceOf(route, now) >= longest_pause ? last_failure_ : TaskFailure{};
}

PathForecast RailSet::forecast(TimePoint now) const {
  PathForecast forecast;
  if (routes_.empty()) return forecast;
  forecast.silence = silenceOf(all_routes_, now);
  Duration shortest_delay = Duration::max();
  for (const Rail* rail : all_routes_.carriers) {
    if (!rail->up()) continue;
    const PathHealth& health = rail->health();
    shortest_delay = std::min(shortest_delay, health.timeToFinish(0, now));
    if (health.measured()) forecast.bytes_per_second += health.bytesPerSecond();
    forecast.slow_start = forecast.slow_start || (health.inSlowStart() && !health.idle());
    forecast.senders = std::max(forecast.senders, rail->endpoint()->otherSenders() + 1);
  }
  forecast.delay = shortest_delay == Duration::max() ? channel_.peer().roundTrip() : shortest_delay;
  // A route that lacks only a registration says nothing about the path for other buffers.
  if (!all_routes_.wanted.empty() || !pairing_.anyPair())
    forecast.down = downCause(all_routes_, now);
  return forecast;
}

bool RailSet::isOvertaken(const Rail& rail) {
  const TimePoint now = channel_.runtime().env.now();
  const auto overtakes = [&](const auto& other) {
    return rail.health().overtakenBy(other->health(), now);
  };
  if (std::ranges::any_of(rails_, overtakes)) return true;
  for (const auto& other : rails_) {
    if (other->up()) other->endpoint()->requestProbe();
  }
  return false;
}

void RailSet::onRailFailure(const Rail& rail, const TaskFailure& failure, bool had_work) {
  // A failed probe says less about a task than the error completion that failed the task.
  if (had_work || failure.completion_status != 0 || last_failure_.completion_status == 0) {
    last_failure_ = failure;
  }
  const auto takes_over = [&rail](const auto& other) {
    return other.get() != &rail && other->up();
  };
  if (had_work && std::ranges::any_of(rails_, takes_over)) {
    channel_.emit(EventType::kFailover, failure.nic, failure.detail);
  }
}

void RailSet::onBufferError(const Rail& rail, const Attempt& attempt, bool at_peer,
                            const TaskFailure& failure) {
  const TimePoint now = channel_.runtime().env.now();
  if (at_peer) {
    rkeys_.refreshSoon(attempt.route.remote_region);
    return remote_faults_.onError(remoteMemory(attempt), rail.pair().remote, failure, now);
  }
  local_faults_.onError(localMemory(attempt), rail.pair().local, failure, now);
}

void RailSet::onBuffersReached(const Rail& rail, const Attempt& attempt) {
  if (!local_faults_.empty()) local_faults_.onSuccess(localMemory(attempt), rail.pair().local);
  if (!remote_faults_.empty()) remote_faults_.onSuccess(remoteMemory(attempt), rail.pair().remote);
}

}  // namespace moonquake::rdma
