#include "engine/transports/rdma/rdma_channel.h"

#include <algorithm>

#include "engine/transports/rdma/rail_selection.h"

namespace moonquake::rdma {
namespace {

constexpr std::size_t kMaxPeerNics = 64;
// Several times as long as a task is postponed.
constexpr Duration kStrandedFor = std::chrono::milliseconds(100);

// A crossing is tended as a main rail is.
bool isMain(const Rail& rail) { return rail.kind() != Rail::Kind::kSpare; }

bool anyMainUp(RailList rails) {
  return std::ranges::any_of(rails, [](const auto& rail) { return isMain(*rail) && rail->up(); });
}

Rail* mainRail(RailList rails, std::size_t number) {
  return std::ranges::find_if(rails,
                              [&number](const auto& rail) {
                                return rail->kind() == Rail::Kind::kMain && number-- == 0;
                              })
      ->get();
}

}  // namespace

RdmaLane::RdmaLane(const Runtime& runtime, Peer& peer, NicList nics, EndpointCache& cache,
                   const PeerTable& all_peers)
    : Lane(runtime, peer, RDMA),
      nics_(nics),
      cache_(cache),
      all_peers_(all_peers),
      keys_(runtime, peer, [this](std::uint64_t region, bool granted) {
        if (!granted) doomWaitingFor(region, withdrawnByPeerFailure());
        advanceSoon();
      }) {}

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
    Nic& nic = *nics_[number % nics_.size()];
    Rail::Owner& owner = *this;
    rails_.push_back(std::make_unique<Rail>(*this, owner, cache_, nic, remote_nic, kind));
  };
  for (; main_rail_count_ < std::max(nics_.size(), peer_nic_count_); ++main_rail_count_) {
    add(main_rail_count_, main_rail_count_, Rail::Kind::kMain);
  }
  // With one NIC at either end, the main rails are every pair that there is.
  if (rails_.size() == main_rail_count_ && nics_.size() > 1 && peer_nic_count_ > 1) {
    for (std::size_t i = 0; i < nics_.size(); ++i) add(i, i + 1, Rail::Kind::kSpare);
  }
}

void RdmaLane::addCrossings(const Ends& ends) {
  const auto remote_nic = [this](const Rail& rail) { return rail.remoteNic() % peer_nic_count_; };
  if (std::ranges::any_of(rails_, [&](const auto& rail) {
        return isMain(*rail) && detourOf(ends, rail->nic().index(), remote_nic(*rail)) == 0;
      })) {
    return;
  }
  for (const auto& [local, remote] : nearestPairs(ends, nics_.size(), peer_nic_count_)) {
    Rail::Owner& owner = *this;
    rails_.push_back(
        std::make_unique<Rail>(*this, owner, cache_, *nics_[local], remote, Rail::Kind::kCrossing));
    advanceSoon();
  }
}

void RdmaLane::tendRails() {
  const bool any_up = std::ranges::any_of(rails_, &Rail::up);
  const bool main_up = anyMainUp(rails_);
  Rail::Demand demand = Rail::Demand::kNone;
  if (hasWaitingWork())
    demand = any_up && !stranded() ? Rail::Demand::kWork : Rail::Demand::kStarving;

  for (const auto& rail : rails_) {
    if (isMain(*rail)) rail->tend(demand);
  }
  const bool mains_down =
      std::ranges::all_of(rails_, [&](auto& rail) { return !isMain(*rail) || rail->down(); });
  for (const auto& rail : rails_) {
    if (isMain(*rail)) continue;
    if (mains_down || stranded()) {
      rail->tend(std::max(demand, Rail::Demand::kWork));
    } else if (main_up && rail->endpoint() != nullptr && rail->endpoint()->in_flight.empty()) {
      rail->close("a main rail is back");
    }
  }
}

void RdmaLane::updatePath() {
  peer().ref()->rails = static_cast<int>(main_rail_count_);
  if (std::ranges::all_of(rails_, &Rail::down)) return setPathDown(last_fault_);
  setPathUp();
}

std::vector<Rail*> RdmaLane::railsInService() const {
  const bool main_up = anyMainUp(rails_);
  std::vector<Rail*> in_service;
  for (const auto& rail : rails_) {
    if (rail->up() && !rail->leaving() && (isMain(*rail) || !main_up || stranded()))
      in_service.push_back(rail.get());
  }
  return in_service;
}

void RdmaLane::stageSlices() {
  if (next() == nullptr) return;
  const TimePoint now = runtime().env.now();
  const std::vector<Rail*> in_service = railsInService();
  if (in_service.empty()) return;

  std::vector<Rail*> able;
  std::vector<Rail*> misled;
  while (const Slice* waiting = next()) {
    const AskKeys::Reply* keys = keys_.find(waiting->job->route.remote_region);
    if (keys == nullptr) break;
    const auto& buffer = static_cast<const PinnedBuffer&>(*waiting->job->buffer);
    const auto local_key = [&](const Rail* rail) {
      return buffer.localKey(rail->nic().index(), waiting->local());
    };
    const auto remote_key = [&](const Rail* rail) {
      return remoteKey(*keys, rail->endpoint()->remoteNic(), waiting->remote());
    };

    able.clear();
    std::ranges::copy_if(in_service, std::back_inserter(able),
                         [&](const Rail* rail) { return local_key(rail) && remote_key(rail); });
    if (able.empty()) {
      for (Rail* rail : in_service) {
        if (rail->kind() == Rail::Kind::kSpare && local_key(rail)) misled.push_back(rail);
      }
      strand(*waiting->job);
      continue;
    }
    // The first attempt was damaged on some rail, so the others try one rail each, in turn. They
    // wait for one that is sound but not connected, as when the cache has had no room for it.
    if (const int damaged = waiting->job->route.damaged_attempts; damaged > 0) {
      Rail* due = mainRail(rails_, damaged % main_rail_count_);
      if (!due->resting() && local_key(due) && std::ranges::count(in_service, due) == 0) {
        strand(*waiting->job);
        continue;
      }
      able = {std::ranges::count(able, due) > 0 ? due : able[damaged % able.size()]};
    }
    const Ends ends{buffer.detours, keys->detours};
    if (keepNearest(able, ends)) addCrossings(ends);
    waiting->job->flush_gpu = waiting->writes() ? keys->flush_gpu : buffer.flush_gpu;
    const std::uint64_t slice_bytes = runtime().settings.rdma.slice_bytes;
    std::uint64_t bytes = std::min(waiting->length, slice_bytes);
    Rail* rail = quickestRail(able, bytes, now, next_rail_);
    if (rail == nullptr) break;
    // As far as there is enough left for every other rail to get as much.
    const std::uint64_t share = waiting->length / able.size() * waitingPieces();
    if (share >= 2 * slice_bytes) {
      bytes = std::min(share - share % slice_bytes, rail->endpoint()->longestTrain());
    }
    const Key local = *local_key(rail);
    const Key remote = *remote_key(rail);
    Endpoint& endpoint = *rail->endpoint();
    endpoint.stage(load(endpoint, std::min({bytes, local.reach, remote.reach})), local.key,
                   remote.key, now);
    cache_.onUsed(*rail, now);
  }
  // With two NICs at the peer, the rails are already every pair that there is.
  for (Rail* rail : misled) {
    if (peer_nic_count_ > 2 && rail->up() && rail->endpoint()->in_flight.empty())
      rail->tryNextRemoteNic();
  }
}

void RdmaLane::land(Slice slice) {
  if (slice.job->flush_gpu < 0) return slice.job->sliceLanded(slice.length);
  if (!flusher_) flusher_ = std::make_unique<Flusher>(*this);
  flusher_->add(std::move(slice));
}

void RdmaLane::strand(Job& job) {
  if (std::ranges::none_of(rails_, &Rail::promising)) {
    if (peer().ref()->anyPathUp(job.route.fallbacks)) {
      return doom(job, {FailureReason::kUnreachable, "no rail that is up has both buffers"});
    }
    stranded_until_ = runtime().env.now() + kStrandedFor;
  }
  postpone();
}

void RdmaLane::onAdded(const Job& job) {
  if (peer().hasSession()) keys_.find(job.route.remote_region);
}

void RdmaLane::onRegionRevoked(std::uint64_t region) { keys_.forget(region); }

void RdmaLane::closeIf(const CarrierTest& test, const std::string& why) {
  for (const auto& rail : rails_) {
    if (rail->endpoint() != nullptr && test(*rail->endpoint())) rail->close(why);
  }
  if (flusher_ && test(*flusher_)) retire(std::move(flusher_), why);
}

void RdmaLane::onSessionClosed() {
  keys_.clear();
  for (const auto& rail : rails_) rail->close("the session ended");
  if (flusher_) retire(std::move(flusher_), "the session ended");
}

void RdmaLane::onConnectionClosed(const ConnectionClosed& notice) {
  for (const auto& rail : rails_) {
    Endpoint* endpoint = rail->endpoint();
    if (endpoint == nullptr || endpoint->id != notice.connection) continue;
    endpoint->known_to_target = notice.stuck;
    if (notice.faulty) return rail->onFault({"at the peer, " + notice.why});
    return rail->close(notice.why);
  }
}

void RdmaLane::onPeerNics(const PeerNics& nics) {
  peer_nic_count_ = std::min<std::size_t>(nics.count, kMaxPeerNics);
  if (std::exchange(peer_reopenings_, nics.reopenings) != nics.reopenings) keys_.forgetAnswers();
}

bool RdmaLane::starving() const {
  return peer().hasSession() &&
         (stranded() || (hasWaitingWork() && std::ranges::none_of(rails_, &Rail::up)));
}

bool RdmaLane::outpaced(const Rail& rail) const {
  return isOutpaced(rails_, rail, runtime().env.now());
}

bool RdmaLane::overtaken(const Rail& rail) {
  const TimePoint now = runtime().env.now();
  const Watchdog& quiet = rail.endpoint()->watchdog();
  const auto overtakes = [&](const auto& other) {
    return other->endpoint() != nullptr && quiet.overtakenBy(other->endpoint()->watchdog(), now);
  };
  if (std::ranges::any_of(rails_, overtakes)) return true;
  for (const auto& other : rails_) {
    if (other->up()) other->endpoint()->sound();
  }
  return false;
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

void RdmaLane::onNicUp(const Nic& nic) {
  for (const auto& rail : rails_) {
    if (&rail->nic() == &nic) rail->endRest();
  }
  advanceSoon();
}

}  // namespace moonquake::rdma
