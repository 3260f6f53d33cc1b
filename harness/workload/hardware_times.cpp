#include "harness/workload/hardware_times.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "harness/scenario/limits.h"
#include "harness/workload/flow_pair.h"

namespace moonquake::harness {
namespace {

/// The engine's own regions on each NIC, such as those for probes and control messages.
constexpr double kOwnRegions = 4;
/// How often an engine may read a NIC's ports and their tables while it chooses an address.
constexpr double kPortQueries = 4;
constexpr double kGidQueries = 32;

/// The most that one node holds on each of its NICs. Doubles cannot overflow, whatever the
/// scenario.
struct NicLoad {
  double served_pages = 0;
  double local_pages = 0;
  double served_regions = kOwnRegions + 1;
  double local_regions = 0;
  double qps = 0;
};

std::vector<NicLoad> nicLoads(const Scenario& scenario) {
  const auto pages = [&](std::size_t bytes) {
    return static_cast<double>(scenario.hardware.pagesIn(bytes));
  };
  // A buffer takes one more MR for each time that it exceeds the device's limit.
  const auto splits = [&](NodeIndex node, std::size_t bytes) {
    return static_cast<double>(bytes) /
           static_cast<double>(scenario.nodes[node].device.max_mr_size.value_or(UINT64_MAX));
  };
  std::vector<NicLoad> loads(scenario.nodes.size());
  std::set<std::pair<NodeIndex, NodeIndex>> pairs;
  for (const Flow& flow : scenario.flows) {
    const SlotLayout layout(flow);
    for (const auto [from, to] : flow.pairs) {
      loads[to].served_pages += pages(layout.served_bytes);
      loads[from].local_pages += pages(layout.local_bytes);
      loads[to].served_regions += splits(to, layout.served_bytes);
      loads[from].local_regions +=
          static_cast<double>(flow.inflight.high + 1) + splits(from, layout.local_bytes);
      loads[from].qps += scenario.nodes[to].nics;
      loads[to].qps += scenario.nodes[from].nics;
      if (!pairs.emplace(from, to).second) continue;
      for (const NodeIndex node : {from, to}) {
        if (!scenario.nodes[node].on_gpu) continue;
        loads[node].local_pages += pages(kBounceBufferBytes);
        loads[node].local_regions += 1 + splits(node, kBounceBufferBytes);
      }
    }
  }
  return loads;
}

double nanosOf(Duration time) { return static_cast<double>(time.count()); }

/// An engine may handle its NICs one after another.
template <typename NanosPerNic>
Duration longestOverNodes(const Scenario& scenario, const NanosPerNic& nanos_per_nic) {
  const std::vector<NicLoad> loads = nicLoads(scenario);
  double longest = 0;
  for (NodeIndex node = 0; node < loads.size(); ++node)
    longest = std::max(longest, scenario.nodes[node].nics * nanos_per_nic(loads[node]));
  return Duration(static_cast<Duration::rep>(std::min(longest, nanosOf(limits::kTime))));
}

}  // namespace

Duration hardwareStartTime(const Scenario& scenario) {
  using enum VerbsCall;
  const Hardware& hardware = scenario.hardware;
  const auto nanos = [&](VerbsCall call) { return nanosOf(hardware.timeOf(call)); };
  return longestOverNodes(scenario, [&](const NicLoad& load) {
    return nanos(kOpenDevice) + nanos(kQueryDevice) + kPortQueries * nanos(kQueryPort) +
           kGidQueries * nanos(kQueryGid) + nanos(kAllocPd) + nanos(kCreateCq) +
           load.served_regions * nanos(kRegMr) + load.served_pages * nanosOf(hardware.pin_page);
  });
}

Duration hardwareShutdownTime(const Scenario& scenario) {
  using enum VerbsCall;
  const Hardware& hardware = scenario.hardware;
  const auto nanos = [&](VerbsCall call) { return nanosOf(hardware.timeOf(call)); };
  return hardware.arp_timeout + longestOverNodes(scenario, [&](const NicLoad& load) {
           return load.qps * nanosOf(qpStopTime(hardware)) +
                  (load.served_regions + load.local_regions) * nanos(kDeregMr) +
                  (load.served_pages + load.local_pages) * nanosOf(hardware.unpin_page) +
                  nanos(kDestroyCq) + nanos(kDeallocPd) + nanos(kCloseDevice);
         });
}

Duration qpStopTime(const Hardware& hardware) {
  return hardware.timeOf(VerbsCall::kModifyQp) + hardware.timeOf(VerbsCall::kDestroyQp);
}

}  // namespace moonquake::harness
