#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/control/peer_table.h"
#include "engine/transports/common/path_forecast.h"
#include "engine/transports/rdma/buffer_faults.h"
#include "engine/transports/rdma/rail.h"
#include "engine/transports/rdma/rdma_buffer.h"
#include "engine/transports/rdma/rkey_cache.h"

namespace moonquake::rdma {

/// The rails to one incarnation of a peer. A rail is made when a task first needs it, and those
/// that have failed are retried for as long as recent tasks would use them. Belongs to the network
/// executor.
class RailSet final : private Rail::Delegate {
 public:
  /// What decides the rails of a task. Most tasks have one of a few.
  struct RouteKey {
    NicCosts local;
    NicCosts remote;
    int turn = 0;  ///< See RailDemand.

    bool operator<(const RouteKey& other) const {
      return std::tie(local, remote, turn) < std::tie(other.local, other.remote, other.turn);
    }
  };

  /// The rails of a RailPlan.
  struct Route {
    std::vector<Rail*> carriers;
    std::vector<Rail*> wanted;
    std::vector<Rail*> expected;
    RailDemand demand;
    TimePoint last_used{};
    bool starved = false;  ///< Whether a task has been postponed because no rail of it was up.

    /// Returns whether no rail is up, and none is about to be.
    bool stalled() const {
      return carriers.empty() && std::ranges::all_of(expected, [](const Rail* rail) {
               return rail->state().failed || rail->state().overdue;
             });
    }
  };

  /// It tells `rkeys` when they may be out of date.
  RailSet(PeerChannel& channel, NicList nics, EndpointCache& cache, const PeerTable& all_peers,
          RkeyCache& rkeys);

  /// No route can be asked for until the peer has described its NICs.
  std::size_t peerNicCount() const { return peer_nics_.nics.size(); }
  void onPeerNicInfo(const PeerNicInfo& nics) override;
  /// Says how many initiators came to the peer before this one.
  void setOrdinal(std::uint32_t ordinal) { ordinal_ = ordinal; }
  void onNicUp(const Nic& nic);
  /// From now on, a rail that needs longer than `timeout` even when it is idle counts as slow.
  void onDeadlineMissed(Duration timeout);

  bool anyRailUp() const override { return std::ranges::any_of(rails_, &Rail::up); }
  /// Says whether work on another transport would come here if a rail were up. No pair of NICs is
  /// given up meanwhile.
  void setAwaited(bool awaited) { changed_ |= std::exchange(awaited_, awaited) != awaited; }

  /// Plans again if anything has changed, and retries the failed rails that are due.
  void maintain();
  /// Returns the route of a task that is waiting, and connects as many of its rails as the waiting
  /// `slices` could use. The reference is valid until `maintain`.
  const Route& use(const RouteKey& key, std::size_t slices, TimePoint now);
  /// No task is postponed any longer.
  void clearStarved();

  /// Returns why work should not wait for these rails, or no failure if it should.
  TaskFailure downCause(const Route& route, TimePoint now) const;
  PathForecast forecast(TimePoint now) const;

  BufferFaults& localFaults() { return local_faults_; }
  BufferFaults& remoteFaults() { return remote_faults_; }
  /// Every rail that has been made, in order of creation.
  const std::vector<std::unique_ptr<Rail>>& all() const { return rails_; }

 private:
  std::uint32_t otherPeers() const override { return all_peers_.size() - 1; }
  std::uint32_t otherPeersOfEitherEnd() const override { return ordinal_ + otherPeers(); }
  bool hasSeveralRails() const override { return nics_.size() * peerNicCount() > 1; }
  bool mayGiveUp() const override { return !awaited_; }
  bool peerStarved() const override;
  Duration neededLatency() const override { return needed_latency_; }
  bool isOvertaken(const Rail& rail) override;
  void onRailChanged() override;
  void onRailFailure(const Rail& rail, const TaskFailure& failure, bool had_work) override;
  void onBufferError(const Rail& rail, const Attempt& attempt, bool at_peer,
                     const TaskFailure& failure) override;
  void onBuffersReached(const Rail& rail, const Attempt& attempt) override;

  /// Returns the `qps_per_rail` rails of a pair, which it makes if necessary.
  const std::vector<Rail*>& railsOf(NicPair pair);
  PairState stateOf(NicPair pair) const;
  void plan(const RouteKey& key, Route& route);
  void replanAll();
  void connect(const Route& route, bool has_work);
  std::string whyNoPair() const;
  /// Returns the shortest silence of the rails that are expected to work, or 0 if any is sound.
  static Duration silenceOf(const Route& route, TimePoint now);

  PeerChannel& channel_;
  const NicList nics_;
  EndpointCache& cache_;
  const PeerTable& all_peers_;
  RkeyCache& rkeys_;
  std::vector<NicDescription> local_nics_;
  PeerNicInfo peer_nics_;
  NicPairing pairing_;
  std::vector<std::unique_ptr<Rail>> rails_;
  std::map<NicPair, std::vector<Rail*>> by_pair_;
  std::map<RouteKey, Route> routes_;
  Route all_routes_;  ///< The union of `routes_`.
  std::uint32_t ordinal_ = 0;
  Duration needed_latency_ = Duration::max();
  bool changed_ = true;
  bool any_starved_ = false;
  bool awaited_ = false;
  TaskFailure last_failure_;
  BufferFaults local_faults_;
  BufferFaults remote_faults_;
};

}  // namespace moonquake::rdma
