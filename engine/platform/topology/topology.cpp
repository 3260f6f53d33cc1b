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
Detours detoursOf(std::span<const std::string> nics, Measure measure) {
  Detours detours;
  for (const std::string& nic : nics) detours.push_back(static_cast<std::uint8_t>(measure(nic)));
  const auto [least, most] = std::ranges::minmax(detours);
  if (least == most) return {};
  for (std::uint8_t& detour : detours) detour -= least;
  return detours;
}

TopologyReport::Nics rank(std::span<const std::string> nics, const Detours& detours) {
  TopologyReport::Nics ranked;
  for (std::size_t i = 0; i < nics.size(); ++i) {
    (detours.empty() || detours[i] == 0 ? ranked.nearest : ranked.others).push_back(nics[i]);
  }
  return ranked;
}

}  // namespace

Status Topology::open() {
  if (source_ == kThisMachine || source_ == kNoMachine) return {};
  const Lock lock(mutex_);
  return Machine::load(source_, machine_).withContext("topology");
}

std::string Topology::locate(std::uint64_t base, std::uint64_t length) const {
  return source_ == kThisMachine ? findHostLocation(base, length) : std::string(kAnyLocation);
}

void Topology::prefer(int numa_node, void* pages, std::uint64_t length) const {
  if (source_ == kThisMachine) preferNumaNode(numa_node, pages, length);
}

const Machine* Topology::machine(bool explore) {
  const Lock lock(mutex_);
  if (explore && source_ == kThisMachine && !std::exchange(explored_, true)) {
    if (const Status status = Machine::load("", machine_); !status.ok()) {
      reporter_.log(LogLevel::kWarning, "no NIC is preferred: " + status.message());
    }
  }
  return machine_.get();
}

Detours Topology::fromNode(int numa_node, std::span<const std::string> nics, bool on_bus) {
  const Machine* known = numa_node >= 0 && nics.size() > 1 ? machine(on_bus) : nullptr;
  if (known == nullptr) return {};
  return detoursOf(nics, [&](const std::string& nic) { return known->fromNode(numa_node, nic); });
}

Detours Topology::fromGpu(const std::string& bus_id, std::span<const std::string> nics,
                          bool on_bus) {
  const Machine* known = nics.size() > 1 ? machine(on_bus) : nullptr;
  if (known == nullptr) return {};
  return detoursOf(nics, [&](const std::string& nic) { return known->fromGpu(bus_id, nic); });
}

Status Topology::describe(std::span<const std::string> nics, Cuda& cuda, TopologyReport& report) {
  report = {};
  if (source_ == kNoMachine) {
    report.locations.emplace(kAnyLocation, rank(nics, {}));
    return {};
  }
  const Machine* known = machine(true);
  if (known == nullptr) return Status::Unavailable("hwloc cannot explore this machine");
  for (const int node : known->numaNodes()) {
    report.locations["cpu:" + std::to_string(node)] = rank(nics, fromNode(node, nics, true));
    for (const std::string& nic : nics) {
      // Memory that the whole machine shares is as near, but hwloc lists it after local nodes.
      if (known->fromNode(node, nic) == Distance::kSameNode) report.numa_nodes.emplace(nic, node);
    }
  }
  int gpu = 0;
  for (const std::string& bus_id : cuda.busIds()) {
    report.locations[gpuLocation(gpu++)] = rank(nics, fromGpu(bus_id, nics, true));
  }
  return {};
}

}  // namespace moonquake
