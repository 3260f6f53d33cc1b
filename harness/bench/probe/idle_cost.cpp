// Measures the CPU and memory that an idle engine uses, after traffic to and from each of its
// peers.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <thread>

#include "harness/bench/batch_timer.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/probe/peer_fleet.h"
#include "harness/bench/probe/probes.h"
#include "harness/process/process_usage.h"

namespace moonquake::bench {
namespace {

/// Both are needed: the heap's size omits mapped memory, and the resident size omits memory that is
/// allocated but untouched.
std::array<double, 2> heapAndResidentBytes() {
  double mapped_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return {static_cast<double>(harness::processUsage().heap_bytes),
          resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE))};
}

}  // namespace

NamedResults probeIdle(const BenchProbeOptions& options) {
  const std::uint64_t size = options.bench_case.size;
  const PeerFleet fleet(options.spec, options.count, size, 1);
  SparseMemoryNode node(options.spec, size, 1);
  TransferEngine& engine = node.engine();
  std::memset(node.base(), 1, size);
  const std::array<double, 2> before = heapAndResidentBytes();

  for (const PeerFleet::PeerInfo& peer : fleet.peers()) {
    SegmentID segment = 0;
    throwIfError(engine.openSegment(segment, peer.name), "opening a peer");
    for (const auto op : {Request::WRITE, Request::READ}) {
      const Request request{op, node.base(), segment, peer.address, size};
      throwIfError(engine.transferSync(std::vector(options.bench_case.batch, request)),
                   "a transfer failed");
    }
  }
  fleet.transferWith({engine.getSegmentName(), reinterpret_cast<std::uint64_t>(node.base())});
  // A shared ring gives its pages back within two seconds.
  const bool has_rings = options.bench_case.transport == TransportChoice::kShm;
  std::this_thread::sleep_for(has_rings ? std::chrono::milliseconds(2500)
                                        : warmUpTimeFor(options.time));

  const auto start = std::chrono::steady_clock::now();
  const Duration cpu_before = processCpuTime();
  std::this_thread::sleep_for(options.time);
  const std::chrono::duration<double> used = processCpuTime() - cpu_before;
  const double cpu_share = used / (std::chrono::steady_clock::now() - start);

  const std::array<double, 2> after = heapAndResidentBytes();
  const std::uint64_t sessions = engine.metricsReader()().sessions;
  if (sessions < 2 * options.count)
    throw CaseFailed(fmt::format("only {} sessions stayed", sessions));
  const double growth = std::max(after[0] - before[0], after[1] - before[1]);
  return {{"cpu_share", cpu_share},
          {"bytes_per_peer", growth / static_cast<double>(options.count)}};
}

}  // namespace moonquake::bench
