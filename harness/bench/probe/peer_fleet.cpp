#include "harness/bench/probe/peer_fleet.h"

#include <sys/mman.h>

#include <algorithm>

#include "harness/bench/bench_case.h"
#include "harness/bench/callers/caller_ends.h"

namespace moonquake::bench {
namespace {

/// This keeps each process under the usual limit of 1,024 file descriptors.
constexpr std::uint64_t kPeersPerProcess = 32;

void runPeers(std::list<SparseMemoryNode> peers, std::uint64_t bytes, const LineSocket& parent) {
  for (SparseMemoryNode& peer : peers) {
    parent.sendLine(peer.engine().getSegmentName());
    parent.sendLine(std::to_string(reinterpret_cast<std::uint64_t>(peer.base())));
  }
  for (;; parent.sendLine("visited")) {
    const std::string target = parent.receiveLine();
    const std::uint64_t address = std::stoull(parent.receiveLine());
    for (SparseMemoryNode& peer : peers) {
      SegmentID segment = 0;
      throwIfError(peer.engine().openSegment(segment, target), "visiting");
      for (const auto op : {Request::WRITE, Request::READ}) {
        throwIfError(peer.engine().transferSync({{op, peer.base(), segment, address, bytes}}),
                     "visiting");
      }
    }
  }
}

}  // namespace

SparseMemoryNode::SparseMemoryNode(const EngineSpec& spec, std::uint64_t bytes,
                                   std::uint64_t registrations)
    : memory_(mapPrivateMemory(bytes)), node_(spec) {
  madvise(base(), bytes, MADV_NOHUGEPAGE);
  const std::uint64_t region_size = bytes / registrations;
  for (std::uint64_t i = 0; i < registrations; ++i) {
    throwIfError(engine().registerLocalMemory(base() + i * region_size, region_size),
                 "registering");
  }
}

PeerFleet::PeerFleet(EngineSpec spec, std::uint64_t peers, std::uint64_t bytes,
                     std::uint64_t registrations) {
  // Topology discovery would be most of each engine's start-up time.
  spec.config.set("topology", "none");
  while (peers_.size() < peers) {
    const std::uint64_t count = std::min(kPeersPerProcess, peers - peers_.size());
    const WorkerProcess& process = processes_.emplace_back([&](const LineSocket& parent) {
      std::list<SparseMemoryNode> nodes;
      while (nodes.size() < count) nodes.emplace_back(spec, bytes, registrations);
      runPeers(std::move(nodes), bytes, parent);
    });
    for (std::uint64_t i = 0; i < count; ++i) {
      peers_.push_back(
          {process.socket().receiveLine(), std::stoull(process.socket().receiveLine())});
    }
  }
}

void PeerFleet::transferWith(const PeerInfo& target) const {
  for (const WorkerProcess& process : processes_) {
    process.socket().sendLine(target.name + "\n" + std::to_string(target.address));
    process.socket().receiveLine();
  }
}

}  // namespace moonquake::bench
