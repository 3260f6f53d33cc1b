#include "engine/topology/topology.h"

#include <algorithm>
#include <utility>

#include "engine/topology/location.h"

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

}  // namespace moonquake
