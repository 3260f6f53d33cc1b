#include "harness/live/node/network_fault_injector.h"

#include <algorithm>
#include <utility>

#include "harness/sim/named_random.h"

namespace moonquake::live {
namespace {

// This is a template because NetworkFault and LinkFault use the same names for these fields.
template <typename Fault>
Fault withEffect(Fault fault, const sim::FaultRule& rule) {
  switch (rule.effect) {
    case sim::RuleEffect::kPartition:
      fault.effect = Fault::kPartition;
      break;
    case sim::RuleEffect::kHold:
      fault.effect = Fault::kHold;
      break;
    case sim::RuleEffect::kDelay:
      fault.effect = Fault::kDelay;
      fault.delay = rule.delay;
      fault.jitter = rule.jitter;
      break;
    case sim::RuleEffect::kLoss:
      fault.effect = Fault::kLoss;
      fault.chance = rule.chance;
      fault.limit = rule.max_lost;
      break;
    case sim::RuleEffect::kThrottle:
      fault.effect = Fault::kThrottle;
      fault.bytes_per_second = bytesPerSecond(rule);
      break;
  }
  return fault;
}

}  // namespace

NetworkFaultInjector::NetworkFaultInjector(const LiveNodeConfig& node_config,
                                           std::shared_ptr<HostTableEnv> base_env,
                                           std::shared_ptr<SoftFabric> fabric)
    : node_config_(node_config),
      base_env_(std::move(base_env)),
      fabric_(std::move(fabric)),
      env_(std::make_shared<FaultEnv>(base_env_, node_config.seed)) {}

void NetworkFaultInjector::addRule(sim::RuleId id, const sim::FaultRule& rule) {
  InstalledRule& installed = rules_[id];
  for (NetworkFault& fault : streamFaultsFor(rule)) {
    if (rule.effect == sim::RuleEffect::kLoss) fault.delay = sim::kInitialRto;
    installed.stream_faults.push_back(env_->add(withEffect(fault, rule)));
  }

  if (!fabric_ || rule.only.value_or(sim::TrafficKind::kRdma) != sim::TrafficKind::kRdma) return;
  const LinkFault links{
      .nics = gidsOf(rule.nodes, rule.nic),
      .peers = gidsOf(rule.peers, std::nullopt),
      .one_way = rule.one_way,
      .seed = sim::namedRandom(rule.random, node_config_.hosts[node_config_.node].name).next()};
  // In a LinkFault an empty list would mean every NIC.
  if (links.nics.empty() || (links.peers.empty() && !rule.peers.empty())) return;
  installed.link_fault = fabric_->add(withEffect(links, rule));
}

std::uint64_t NetworkFaultInjector::removeRule(sim::RuleId id) {
  const InstalledRule& installed = rules_.at(id);
  for (const FaultEnv::FaultId fault : installed.stream_faults) env_->remove(fault);
  if (installed.link_fault) fabric_->remove(*installed.link_fault);
  const std::uint64_t hits = takeHits(id);
  rules_.erase(id);
  return hits;
}

std::uint64_t NetworkFaultInjector::takeHits(sim::RuleId id) {
  InstalledRule& installed = rules_.at(id);
  std::uint64_t hits = installed.link_fault ? fabric_->hits(*installed.link_fault) : 0;
  for (const FaultEnv::FaultId fault : installed.stream_faults) hits += env_->hits(fault);
  return hits - std::exchange(installed.hits_taken, hits);
}

std::size_t NetworkFaultInjector::resetStreams(const sim::FaultRule& where) {
  std::size_t count = 0;
  for (const NetworkFault& streams : streamFaultsFor(where)) {
    count += env_->resetStreams(streams.purpose, streams.remote);
  }
  return count;
}

std::size_t NetworkFaultInjector::sendStrayClients(std::optional<sim::TrafficKind> only,
                                                   const std::string& fragment) {
  if (!stray_clients_) stray_clients_.emplace(*base_env_);
  // Otherwise stray clients would pile up on a busy machine into a flood, which is a different
  // fault.
  if (stray_clients_->pending() > 0) return 0;
  std::size_t count = 0;
  for (const auto& [address, purpose] : listen_addresses_.value_or(base_env_->listenAddresses())) {
    if (only && only != sim::trafficOf(purpose)) continue;
    stray_clients_->send(address, purpose, fragment);
    ++count;
  }
  return count;
}

std::vector<NetworkFault> NetworkFaultInjector::streamFaultsFor(const sim::FaultRule& rule) const {
  const sim::NetworkPath::End here{static_cast<sim::HostId>(node_config_.node)};
  std::vector<NetworkFault> streams;
  for (sim::HostId peer = 0; peer < node_config_.hosts.size(); ++peer) {
    for (const Purpose purpose : {Purpose::kControl, Purpose::kData}) {
      const bool sent = matches(rule, {here, {peer}, sim::trafficOf(purpose)});
      const bool received = matches(rule, {{peer}, here, sim::trafficOf(purpose)});
      if (!sent && !received) continue;
      NetworkFault& fault = streams.emplace_back();
      if (sent != received) fault.direction = sent ? NetworkFault::kSent : NetworkFault::kReceived;
      fault.purpose = purpose;
      fault.remote = {node_config_.hosts[peer].name, 0};
    }
  }
  return streams;
}

std::vector<SoftGid> NetworkFaultInjector::gidsOf(const std::vector<sim::HostId>& hosts,
                                                  std::optional<int> nic) const {
  std::vector<SoftGid> gids;
  for (const sim::HostId host : hosts) {
    for (int each = 0; each < node_config_.hosts[host].nics; ++each) {
      if (nic.value_or(each) == each) gids.push_back(softGid(host, each));
    }
  }
  return gids;
}

}  // namespace moonquake::live
