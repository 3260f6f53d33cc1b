#include "harness/workload/tuning.h"

#include "engine/text/quantity.h"

#include <algorithm>
#include <stdexcept>

namespace moonquake::harness {
namespace {

template <typename T>
T read(const Config& config, std::string_view key, Status (*parse)(std::string_view, T&)) {
  std::string_view text;
  for (const Config::Setting& setting : Config::settings()) {
    if (setting.key == key) text = setting.default_value;
  }
  const auto given = config.values().find(std::string(key));
  if (given != config.values().end()) text = given->second;

  T value{};
  // A scenario's settings have been checked, so this can only be a key that the engine has lost.
  if (const Status status = parse(text, value); !status.ok()) {
    throw std::logic_error(status.withContext(key).message());
  }
  return value;
}

}  // namespace

Config configOf(const Scenario& scenario, NodeIndex node) {
  Config config;
  for (const TransportType type : {RDMA, TCP, SHM, IOURING}) {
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

Tuning::Tuning(const Scenario& scenario, NodeIndex node) {
  const Config config = configOf(scenario, node);
  const auto on = [&](std::string_view key) { return read(config, key, text::parseBool); };
  transfer_timeout = read(config, "transfer_timeout", text::parseDuration);
  max_failovers = read(config, "max_failover_attempts", text::parseCount);
  tcp_connections = read(config, "transports/tcp/connections", text::parseCount);
  manual_failover = !on("enable_auto_failover_on_poll") && !on("enable_progress_worker");
  rdma_nics = on("transports/rdma/enable") ? scenario.nodes[node].nics : 0;
  tcp = on("transports/tcp/enable");
}

}  // namespace moonquake::harness
