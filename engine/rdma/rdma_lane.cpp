#include "engine/rdma/rdma_lane.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

constexpr std::size_t kMaxPeerNics = 64;

}  // namespace

RdmaLane::RdmaLane(const Runtime& runtime, Peer& peer, NicList nics)
    : Lane(runtime, peer, RDMA), nics_(nics) {}

void RdmaLane::pump() {
  addRails();
  tendRails();
  updatePath();
  stageSlices();
  for (const auto& rail : rails_) {
    if (rail->up()) rail->endpoint()->postStaged();
  }
}

void RdmaLane::addRails() {
  // What we held against the rails of a peer's earlier life says nothing of this one.
  const std::uint64_t incarnation = peer().identity().incarnation;
  if (std::exchange(peer_incarnation_, incarnation) != incarnation) {
    rails_.clear();
    main_rail_count_ = 0;
    peer_nic_count_ = 1;
  }
  const auto add = [this](std::size_t number, std::size_t remote_nic, Rail::Kind kind) {
    const std::size_t place = number % nics_.size();
    Rail::Owner& owner = *this;
    rails_.push_back(std::make_unique<Rail>(*this, owner, *nics_[place], place, remote_nic, kind));
  };
  for (; main_rail_count_ < std::max(nics_.size(), peer_nic_count_); ++main_rail_count_) {
    add(main_rail_count_, main_rail_count_, Rail::Kind::kMain);
  }
  // With one NIC at either end, the main rails are every pair that there is.
  if (rails_.size() == main_rail_count_ && nics_.size() > 1 && peer_nic_count_ > 1) {
    for (std::size_t i = 0; i < nics_.size(); ++i) add(i, i + 1, Rail::Kind::kSpare);
  }
}

void RdmaLane::tendRails() {
  const auto is_main = [](const auto& rail) { return rail->kind() == Rail::Kind::kMain; };
  const bool any_up = std::ranges::any_of(rails_, &Rail::up);
  const bool main_up = std::ranges::any_of(rails_, [&](auto& r) { return is_main(r) && r->up(); });
  Rail::Demand demand = Rail::Demand::kNone;
  if (hasWaitingWork()) demand = any_up ? Rail::Demand::kWork : Rail::Demand::kStarving;

  for (const auto& rail : rails_) {
    if (is_main(rail)) rail->tend(demand);
  }
  const bool mains_down =
      std::ranges::all_of(rails_, [&](auto& rail) { return !is_main(rail) || rail->down(); });
  for (const auto& rail : rails_) {
    if (is_main(rail)) continue;
    if (mains_down) {
      rail->tend(std::max(demand, Rail::Demand::kWork));
    } else if (main_up && rail->endpoint() != nullptr && rail->endpoint()->in_flight.empty()) {
      rail->close("a main rail is back");
    }
  }
}

void RdmaLane::updatePath() {
  if (std::ranges::all_of(rails_, &Rail::down)) return setPathDown(last_fault_);
  setPathUp();
}

void RdmaLane::stageSlices() {
  while (const Slice* waiting = next()) {
    const AskKeys::Reply* keys = keysFor(waiting->job->route.remote_region);
    Rail* rail = keys == nullptr ? nullptr : leastLoadedRail();
    if (rail == nullptr) return;
    Endpoint& endpoint = *rail->endpoint();

    const auto& buffer = static_cast<const PinnedBuffer&>(*waiting->job->buffer);
    const Key local = buffer.localKey(rail->place(), waiting->local());
    const std::optional<Key> remote = remoteKey(*keys, endpoint.remoteNic(), waiting->remote());
    if (!remote) {
      doom(*waiting->job, {FailureReason::kTransport, "the peer's keys do not cover its buffer"});
      continue;
    }
    const std::uint64_t slice_bytes = runtime().settings.rdma.slice_bytes;
    endpoint.stage(load(endpoint, std::min({slice_bytes, local.reach, remote->reach})), local.key,
                   remote->key);
  }
}

Rail* RdmaLane::leastLoadedRail() {
  const auto load_of = [](const Rail* rail) { return rail->endpoint()->in_flight.size(); };
  const bool main_up = std::ranges::any_of(
      rails_, [](const auto& rail) { return rail->kind() == Rail::Kind::kMain && rail->up(); });
  Rail* best = nullptr;
  // Equal rails take turns.
  const std::size_t first = next_rail_;
  for (std::size_t i = 0; i < rails_.size(); ++i) {
    const std::size_t number = (first + i) % rails_.size();
    Rail* rail = rails_[number].get();
    if (!rail->up() || (main_up && rail->kind() == Rail::Kind::kSpare)) continue;
    if (!rail->endpoint()->hasRoom() || (best != nullptr && load_of(best) <= load_of(rail)))
      continue;
    best = rail;
    next_rail_ = number + 1;
  }
  return best;
}

void RdmaLane::onAdded(const Job& job) {
  if (peer().hasSession()) keysFor(job.route.remote_region);
}

const AskKeys::Reply* RdmaLane::keysFor(std::uint64_t region) {
  const auto [entry, is_new] = keys_.try_emplace(region);
  if (is_new) {
    peer().session().call(AskKeys{region}, lifetime_,
                          [this, region](const Status& status, AskKeys::Reply keys) {
                            if (status.ok()) {
                              keys_[region] = std::move(keys);
                            } else {
                              keys_.erase(region);
                              doomWaitingFor(region, withdrawnByPeerFailure());
                            }
                            advanceSoon();
                          });
  }
  return entry->second ? &*entry->second : nullptr;
}

void RdmaLane::onRegionRevoked(std::uint64_t region) { keys_.erase(region); }

void RdmaLane::closeIf(const CarrierTest& test, const std::string& why) {
  for (const auto& rail : rails_) {
    if (rail->endpoint() != nullptr && test(*rail->endpoint())) rail->close(why);
  }
}

void RdmaLane::onSessionClosed() {
  keys_.clear();
  for (const auto& rail : rails_) rail->close("the session ended");
}

void RdmaLane::onConnectionClosed(const ConnectionClosed& notice) {
  for (const auto& rail : rails_) {
    Endpoint* endpoint = rail->endpoint();
    if (endpoint == nullptr || endpoint->id != notice.connection) continue;
    endpoint->known_to_target = false;
    if (notice.faulty) return rail->onFault({"at the peer, " + notice.why});
    return rail->close(notice.why);
  }
}

void RdmaLane::onPeerNicCount(std::uint32_t count) {
  peer_nic_count_ = std::min<std::size_t>(count, kMaxPeerNics);
}

void RdmaLane::onRailFault(const Rail& rail, const Failure& failure, bool had_work) {
  // A failed probe says less about a task than the completion that failed it.
  if (had_work || failure.completion_status != 0 || last_fault_.completion_status == 0) {
    last_fault_ = failure;
  }
  const auto takes_over = [&rail](const auto& other) {
    return other.get() != &rail && other->up();
  };
  if (had_work && std::ranges::any_of(rails_, takes_over)) {
    emit(EventType::kFailover, failure.nic, failure.detail);
  }
}

void RdmaLane::onPortUp(std::size_t place) {
  for (const auto& rail : rails_) {
    if (rail->place() == place) rail->endRest();
  }
  advanceSoon();
}

}  // namespace moonquake::rdma
