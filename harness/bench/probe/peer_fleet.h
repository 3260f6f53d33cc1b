// Up to thousands of peer engines. They run in child processes, so that their cost is not counted
// as this process's.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "harness/bench/bench_node.h"
#include "harness/bench/worker_process.h"

namespace moonquake::bench {

/// An engine with registered private memory, of which only the pages that are touched become
/// resident.
class SparseMemoryNode {
 public:
  /// The memory is split into `registrations` regions of equal size.
  SparseMemoryNode(const EngineSpec& spec, std::uint64_t bytes, std::uint64_t registrations);

  TransferEngine& engine() { return node_.engine(); }
  std::byte* base() const { return memory_.get(); }

 private:
  std::shared_ptr<std::byte> memory_;  ///< It must outlive the engine.
  BenchNode node_;
};

/// Each peer is a SparseMemoryNode. WorkerProcess says when it is safe to create a fleet.
class PeerFleet {
 public:
  struct PeerInfo {
    std::string name;
    std::uint64_t address = 0;
  };

  PeerFleet(EngineSpec spec, std::uint64_t peers, std::uint64_t bytes, std::uint64_t registrations);

  const std::vector<PeerInfo>& peers() const { return peers_; }
  /// Has each peer write all of its memory to `target`, read it back, and stay connected.
  void transferWith(const PeerInfo& target) const;

 private:
  std::list<WorkerProcess> processes_;
  std::vector<PeerInfo> peers_;
};

}  // namespace moonquake::bench
