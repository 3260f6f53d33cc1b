#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/control/peer_table.h"
#include "engine/transports/common/peer_channel.h"
#include "engine/transports/rdma/gpu_flush_queue.h"
#include "engine/transports/rdma/nic_affinity.h"
#include "engine/transports/rdma/rail.h"
#include "engine/transports/rdma/rdma_buffer.h"
#include "engine/transports/rdma/rkey_cache.h"

namespace moonquake::rdma {

/// RDMA to one peer: it spreads slices over the rails that are up.
///
/// Main rails pair the NICs of both ends in order. If they are all out, each local NIC also tries
/// the peer's others, on a spare rail. Of the rails that are up, only those nearest to a task's
/// buffers carry it.
class RdmaLane final : public Lane, private Rail::Owner {
 public:
  RdmaLane(const Runtime& runtime, Peer& peer, NicList nics, EndpointCache& cache,
           const PeerTable& all_peers);

  void onNicUp(const Nic& nic);
  const std::vector<std::unique_ptr<Rail>>& rails() const { return rails_; }

 private:
  void pump() override;
  void land(Slice slice) override;
  void closeIf(const CarrierTest& test, const std::string& why) override;
  void onAdded(const Job& job) override;
  void onSessionClosed() override;
  void onConnectionClosed(const ConnectionClosed& notice) override;
  void onRegionRevoked(std::uint64_t region) override;
  void onPeerNics(const PeerNics& nics) override;
  std::uint32_t otherPeers() const override { return all_peers_.size() - 1; }
  bool starving() const override;
  bool outpaced(const Rail& rail) const override;
  bool overtaken(const Rail& rail) override;
  void onRailFault(const Rail& rail, const Failure& failure, bool had_work) override;

  void addRails();
  void addCrossings(const Ends& ends);
  void tendRails();
  void updatePath();
  std::vector<Rail*> railsInService() const;
  void stageSlices();
  /// For a job whose buffers no rail that is up has.
  void strand(Job& job);
  /// Whether such a job has lately had to wait, so that every other pair of NICs is worth trying.
  bool stranded() const { return runtime().env.now() < stranded_until_; }

  const NicList nics_;
  EndpointCache& cache_;
  const PeerTable& all_peers_;
  std::size_t peer_nic_count_ = 1;
  std::uint64_t peer_reopenings_ = 0;
  std::vector<std::unique_ptr<Rail>> rails_;
  std::size_t main_rail_count_ = 0;
  std::size_t next_rail_ = 0;
  std::optional<std::uint64_t> peer_incarnation_;  ///< Whose NICs the rails lead to.
  TimePoint stranded_until_ = TimePoint::min();
  Failure last_fault_;
  KeyRing keys_;
  std::unique_ptr<Flusher> flusher_;  ///< Null until a GPU needs it.
};

}  // namespace moonquake::rdma
