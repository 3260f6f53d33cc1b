#include "bindings/common/nic_report_format.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace moonquake::bindings {
namespace {

using Json = nlohmann::json;

/// A device's name comes from a setting, so it need not be UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

Json jsonOf(const TopologyReport& topology) {
  Json locations = Json::object();
  for (const auto& [location, nics] : topology.locations) {
    locations[location] = Json::array({Json(nics.nearest), Json(nics.others)});
  }
  return locations;
}

int numaNodeOf(const NicReport& nic, const TopologyReport& topology) {
  const auto numa_node = topology.numa_nodes.find(nic.name);
  return numa_node == topology.numa_nodes.end() ? -1 : numa_node->second;
}

std::string joinNames(std::span<const std::string> names) {
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, " "));
}

}  // namespace

std::string topologyAsJson(const TopologyReport& topology) { return dump(jsonOf(topology)); }

std::string linksAsJson(std::span<const NicReport> nics, const TopologyReport& topology) {
  Json devices = Json::array();
  for (const NicReport& nic : nics) {
    devices.push_back({{"device", nic.name},
                       {"numa", numaNodeOf(nic, topology)},
                       {"port", nic.port},
                       {"up", nic.up},
                       {"gid", nic.gid},
                       {"gid_index", nic.gid_index},
                       {"speed_gbps", nic.speed_gbps},
                       {"source", "rdma_transport"}});
  }
  return dump({{"local_nics", devices}, {"topology", jsonOf(topology)}});
}

std::string linksAsText(std::span<const NicReport> nics, const TopologyReport& topology) {
  if (nics.empty()) return "This engine uses no RDMA device.\n";
  std::string text;
  for (const NicReport& nic : nics) {
    text += fmt::format("{} port {}: ", nic.name, nic.port);
    text += nic.up ? fmt::format("up, {} Gb/s, GID {} at index {}", nic.speed_gbps, nic.gid,
                                 nic.gid_index)
                   : "down";
    const int numa_node = numaNodeOf(nic, topology);
    text += numa_node < 0 ? "\n" : fmt::format(", NUMA node {}\n", numa_node);
  }
  for (const auto& [location, ranked] : topology.locations) {
    text += fmt::format("{}: nearest {}; others {}\n", location, joinNames(ranked.nearest),
                        joinNames(ranked.others));
  }
  return text;
}

}  // namespace moonquake::bindings
