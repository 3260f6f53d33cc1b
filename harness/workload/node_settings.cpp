#include "harness/workload/node_settings.h"

#include "engine/util/text/quantity.h"
#include "engine/util/transport_types.h"

#include <algorithm>
#include <stdexcept>

namespace moonquake::harness {
namespace {

template <typename T>
T readSetting(const Config& config, std::string_view key, Status (*parse)(std::string_view, T&)) {
  std::string_view text;
  for (const Config::Setting& setting : Config::settings()) {
    if (setting.key == key) text = setting.default_value;
  }
  const auto given = config.values().find(std::string(key));
  if (given != config.values().end()) text = given->second;

  T value{};
  // A scenario's settings have been validated, so this fails only for a key that the engine no
  // longer has.
  if (const Status status = parse(text, value); !status.ok()) {
    throw std::logic_error(status.withContext(key).message());
  }
  return value;
}

bool anyFlowTo(const Scenario& scenario, NodeIndex node, bool Flow::* flag) {
  return std::ranges::any_of(scenario.flows, [&](const Flow& flow) {
    return flow.*flag && std::ranges::count(flow.pairs, node, &NodePair::to) > 0;
  });
}

}  // namespace

Config configOf(const Scenario& scenario, NodeIndex node) {
  Config config;
  for (const TransportType type : kTransportTypes) {
    const bool listed = std::ranges::count(scenario.transports, type) > 0;
    config.set("transports/" + std::string(toString(type)) + "/enable", listed);
  }
  std::string order;
  for (const TransportType type : scenario.transports) {
    order.append(order.empty() ? "" : ",").append(toString(type));
  }
  config.set("transport_order", order);
  for (const auto& [key, value] : scenario.nodes[node].engine) config.set(key, value);
  return config;
}

bool servesFile(const Scenario& scenario, NodeIndex node) {
  return anyFlowTo(scenario, node, &Flow::to_file);
}

std::string whyOnlyOnOneHost(const Scenario& scenario) {
  if (std::ranges::any_of(scenario.flows, &Flow::to_file)) return "it uses file segments";
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    if (NodeSettings(scenario, node).shm) return "it uses shared memory";
    if (NodeSettings(scenario, node).nvlink) return "it uses CUDA IPC";
  }
  return "";
}

NodeSettings::NodeSettings(const Scenario& scenario, NodeIndex node) {
  const Config config = configOf(scenario, node);
  const auto on = [&](std::string_view key) { return readSetting(config, key, text::parseBool); };
  transfer_timeout = readSetting(config, "transfer_timeout", text::parseDuration);
  transport_order = config.values().at("transport_order");
  max_failovers = readSetting(config, "max_failover_attempts", text::parseCount);
  tcp_connections = readSetting(config, "transports/tcp/connections", text::parseCount);
  smallest_slice = std::min(readSetting(config, "transports/rdma/slice_size", text::parseSize),
                            readSetting(config, "transports/tcp/slice_size", text::parseSize));
  qps_per_rail = readSetting(config, "transports/rdma/qps_per_rail", text::parseCount);
  max_endpoints = readSetting(config, "transports/rdma/max_endpoints", text::parseCount);
  cq_size = std::min(readSetting(config, "transports/rdma/cq_size", text::parseCount),
                     scenario.nodes[node].device.max_cqe.value_or(UINT64_MAX));
  manual_failover = scenario.nodes[node].capabilities.has_manual_failover &&
                    !on("enable_auto_failover_on_poll") && !on("enable_progress_worker");
  rdma_nics = on("transports/rdma/enable") ? scenario.nodes[node].nics : 0;
  rails.resize(rdma_nics);
  const std::vector<int>& given_rails = scenario.nodes[node].rails;
  for (int nic = 0; scenario.hardware.rail_only && nic < rdma_nics; ++nic)
    rails[nic] = given_rails.empty() ? nic : given_rails[nic];
  checksums = on("verify_checksums");
  tcp = on("transports/tcp/enable");
  shm = on("transports/shm/enable");
  on_gpu = scenario.nodes[node].on_gpu;
  exports_slots = shm && !on_gpu && !anyFlowTo(scenario, node, &Flow::to_heap);
  shm_ring = shm && on("transports/shm/ring");
  nvlink = on_gpu && on("transports/nvlink/enable");
  files = on("transports/io_uring/enable");
  serves_file = servesFile(scenario, node);
}

std::vector<TransportType> usableTransports(const NodeSettings& from, const NodeSettings& to) {
  std::vector<TransportType> types;
  if (to.serves_file) {
    if (from.files) types.push_back(IOURING);
    return types;
  }
  if (from.nvlink && to.nvlink) types.push_back(NVLINK);
  // Shared memory carries nothing to or from a GPU.
  const bool shares = to.exports_slots ? from.shm : from.shm_ring && to.shm_ring;
  if (shares && !from.on_gpu && !to.on_gpu) types.push_back(SHM);
  if (std::ranges::find_first_of(from.rails, to.rails) != from.rails.end()) types.push_back(RDMA);
  if (from.tcp && to.tcp) types.push_back(TCP);
  return types;
}

}  // namespace moonquake::harness
