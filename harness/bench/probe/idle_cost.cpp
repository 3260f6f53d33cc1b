// What an engine uses while it does nothing, after traffic to and from each of its peers.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <thread>

#include "harness/bench/batch_timer.h"
#include "harness/bench/case_errors.h"
#include "harness/bench/probe/peer_fleet.h"
#include "harness/bench/probe/probes.h"
#include "harness/process/process_usage.h"

namespace moonquake::bench {
namespace {

/// The heap misses what is mapped, and resident pages miss what is allocated but untouched.
std::array<double, 2> heapAndResidentBytes() {
  double mapped_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return {static_cast<double>(harness::footprint().heap_bytes),
          resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE))};
}

}  // namespace

Readings probeIdle(const Probe& probe) {
  const std::uint64_t size = probe.what.size;
  const Crowd crowd(probe.recipe, probe.count, size, 1);
  Holder holder(probe.recipe, size, 1);
  TransferEngine& engine = holder.engine();
  std::memset(holder.base(), 1, size);
  const std::array<double, 2> before = heapAndResidentBytes();

  for (const Crowd::Member& member : crowd.members()) {
    SegmentID segment = 0;
    insist(engine.openSegment(segment, member.name), "opening a peer");
    for (const auto op : {Request::WRITE, Request::READ}) {
      const Request request{op, holder.base(), segment, member.address, size};
      insist(engine.transferSync(std::vector(probe.what.batch, request)), "a transfer failed");
    }
  }
  crowd.visit({engine.getSegmentName(), reinterpret_cast<std::uint64_t>(holder.base())});
  std::this_thread::sleep_for(warmUpFor(probe.time));

  const auto start = std::chrono::steady_clock::now();
  const Duration cpu_before = processCpuTime();
  std::this_thread::sleep_for(probe.time);
  const std::chrono::duration<double> used = processCpuTime() - cpu_before;
  const double share = used / (std::chrono::steady_clock::now() - start);

  const std::array<double, 2> after = heapAndResidentBytes();
  const std::uint64_t sessions = engine.metricsReader()().sessions;
  if (sessions < 2 * probe.count) throw Broken(fmt::format("only {} sessions stayed", sessions));
  const double growth = std::max(after[0] - before[0], after[1] - before[1]);
  return {{"cpu_share", share}, {"bytes_per_peer", growth / static_cast<double>(probe.count)}};
}

}  // namespace moonquake::bench
