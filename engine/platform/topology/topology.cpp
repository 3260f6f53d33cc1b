#include "engine/platform/topology/topology.h"

#include <moonquake/internal/cuda.h>

#include <algorithm>
#include <utility>

#include "engine/platform/topology/location.h"

namespace moonquake {
namespace {

constexpr std::string_view kThisMachine = "auto";
constexpr std::string_view kNoMachine = "none";

template <typename Measure>
NicDetours detoursOf(std::span<const std::string> nics, Measure measure) {
  NicDetours detours;
  for (const std::string& nic : nics) detours.push_back(static_cast<std::uint8_t>(measure(nic)));
  const auto [least, most] = std::ranges::minmax(detours);
  if (least == most) return {};
  for (std::uint8_t& detour : detours) detour -= least;
  return detours;
}

TopologyReport::Nics rank(std::span<const std::string> nics, const NicDetours& detours) {
  TopologyReport::Nics ranked;
  for (std::size_t i = 0; i < nics.size(); ++i) {
    (detours.empty() || detours[i] == 0 ? ranked.nearest : ranked.others).push_back(nics[i]);
  }
  return ranked;
}

}  // namespace

Status Topology::open() {
  if (source_ == kThisMachine || source_ == kNoMachine) return {};
  const MutexLock lock(mutex_);
  return HwlocMachine::load(source_, machine_).withContext("topology");
}

std::string Topology::locate(std::uint64_t base, std::uint64_t length) const {
  return source_ == kThisMachine ? findHostLocation(base, length) : std::string(kAnyLocation);
}

void Topology::preferNode(int numa_node, void* pages, std::uint64_t length) const {
  if (source_ == kThisMachine) preferNumaNode(numa_node, pages, length);
}

const HwlocMachine* Topology::machine(bool discover) {
  const MutexLock lock(mutex_);
  if (discover && source_ == kThisMachine && !std::exchange(discovered_, true)) {
    if (const Status status = HwlocMachine::load("", machine_); !status.ok()) {
      reporter_.log(LogLevel::kWarning, "no NIC is preferred: " + status.message());
    }
  }
  return machine_.get();
}

NicDetours Topology::detoursFromNode(int numa_node, std::span<const std::string> nics,
                                     bool any_hardware) {
  const HwlocMachine* hardware =
      numa_node >= 0 && nics.size() > 1 ? machine(any_hardware) : nullptr;
  if (hardware == nullptr) return {};
  return detoursOf(
      nics, [&](const std::string& nic) { return hardware->distanceFromNode(numa_node, nic); });
}

NicDetours Topology::detoursFromGpu(const std::string& bus_id, std::span<const std::string> nics,
                                    bool any_hardware) {
  const HwlocMachine* hardware = nics.size() > 1 ? machine(any_hardware) : nullptr;
  if (hardware == nullptr) return {};
  return detoursOf(nics,
                   [&](const std::string& nic) { return hardware->distanceFromGpu(bus_id, nic); });
}

Status Topology::describe(std::span<const std::string> nics, Cuda& cuda, TopologyReport& report) {
  report = {};
  if (source_ == kNoMachine) {
    report.locations.emplace(kAnyLocation, rank(nics, {}));
    return {};
  }
  const HwlocMachine* hardware = machine(true);
  if (hardware == nullptr)
    return Status::Unavailable("hwloc cannot discover this machine's topology");
  for (const int node : hardware->numaNodes()) {
    report.locations["cpu:" + std::to_string(node)] = rank(nics, detoursFromNode(node, nics, true));
    for (const std::string& nic : nics) {
      // Machine-wide memory is equally near, but hwloc lists it after the local nodes, so those
      // win.
      if (hardware->distanceFromNode(node, nic) == NicDistance::kSameNode)
        report.numa_nodes.emplace(nic, node);
    }
  }
  int gpu = 0;
  for (const std::string& bus_id : cuda.busIds()) {
    report.locations[gpuLocation(gpu++)] = rank(nics, detoursFromGpu(bus_id, nics, true));
  }
  return {};
}

}  // namespace moonquake
