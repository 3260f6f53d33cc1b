#include "harness/live/node/network_fault_injector.h"

#include <algorithm>
#include <utility>

namespace moonquake::live {
namespace {

// NetworkFault and LinkFault name these alike.
template <typename Fault>
Fault withEffect(Fault fault, const sim::Rule& rule) {
  switch (rule.effect) {
    case sim::Effect::kPartition:
      fault.effect = Fault::kPartition;
      break;
    case sim::Effect::kHold:
      fault.effect = Fault::kHold;
      break;
    case sim::Effect::kDelay:
      fault.effect = Fault::kDelay;
      fault.delay = rule.delay;
      fault.jitter = rule.jitter;
      break;
    case sim::Effect::kLoss:
      fault.effect = Fault::kLoss;
      fault.chance = rule.chance;
      fault.limit = rule.most_lost;
      break;
    case sim::Effect::kThrottle:
      fault.effect = Fault::kThrottle;
      fault.bytes_per_second = bytesPerSecond(rule);
      break;
  }
  return fault;
}

}  // namespace

Network::Network(const Boot& boot, std::shared_ptr<SiteEnv> site,
                 std::shared_ptr<SoftFabric> fabric)
    : boot_(boot),
      site_(std::move(site)),
      fabric_(std::move(fabric)),
      env_(std::make_shared<FaultEnv>(site_, boot.seed)) {}

void Network::addRule(sim::RuleId id, const sim::Rule& rule) {
  InForce& in_force = rules_[id];
  for (NetworkFault& fault : streamsOf(rule)) {
    if (rule.effect == sim::Effect::kLoss) fault.delay = sim::kFirstResend;
    in_force.on_streams.push_back(env_->add(withEffect(fault, rule)));
  }

  if (!fabric_ || rule.only.value_or(sim::Traffic::kRdma) != sim::Traffic::kRdma) return;
  const LinkFault links{.nics = gidsOf(rule.nodes, rule.nic),
                        .peers = gidsOf(rule.peers, std::nullopt),
                        .one_way = rule.one_way,
                        .seed = rule.random.fork(boot_.sites[boot_.node].name).next()};
  // There an empty list would mean every NIC.
  if (links.nics.empty() || (links.peers.empty() && !rule.peers.empty())) return;
  in_force.on_links = fabric_->add(withEffect(links, rule));
}

std::uint64_t Network::removeRule(sim::RuleId id) {
  const InForce& in_force = rules_.at(id);
  for (const FaultEnv::FaultId fault : in_force.on_streams) env_->remove(fault);
  if (in_force.on_links) fabric_->remove(*in_force.on_links);
  const std::uint64_t hits = takeHits(id);
  rules_.erase(id);
  return hits;
}

std::uint64_t Network::takeHits(sim::RuleId id) {
  InForce& in_force = rules_.at(id);
  std::uint64_t hits = in_force.on_links ? fabric_->hits(*in_force.on_links) : 0;
  for (const FaultEnv::FaultId fault : in_force.on_streams) hits += env_->hits(fault);
  return hits - std::exchange(in_force.hits_taken, hits);
}

std::size_t Network::resetStreams(const sim::Rule& where) {
  std::size_t count = 0;
  for (const NetworkFault& streams : streamsOf(where)) {
    count += env_->resetStreams(streams.purpose, streams.remote);
  }
  return count;
}

std::size_t Network::sendStrays(std::optional<sim::Traffic> only, const std::string& fragment) {
  if (!strays_) strays_.emplace(*site_);
  // Otherwise a busy machine would turn them into a crowd, which is another fault.
  if (strays_->underWay() > 0) return 0;
  std::size_t count = 0;
  for (const auto& [address, purpose] : declared_doors_.value_or(site_->doors())) {
    if (only && only != sim::trafficOf(purpose)) continue;
    strays_->send(address, purpose, fragment);
    ++count;
  }
  return count;
}

std::vector<NetworkFault> Network::streamsOf(const sim::Rule& rule) const {
  const sim::Path::End here{static_cast<sim::HostId>(boot_.node)};
  std::vector<NetworkFault> streams;
  for (sim::HostId peer = 0; peer < boot_.sites.size(); ++peer) {
    for (const Purpose purpose : {Purpose::kControl, Purpose::kData}) {
      const bool sent = selects(rule, {here, {peer}, sim::trafficOf(purpose)});
      const bool received = selects(rule, {{peer}, here, sim::trafficOf(purpose)});
      if (!sent && !received) continue;
      NetworkFault& fault = streams.emplace_back();
      if (sent != received) fault.direction = sent ? NetworkFault::kSent : NetworkFault::kReceived;
      fault.purpose = purpose;
      fault.remote = {boot_.sites[peer].name, 0};
    }
  }
  return streams;
}

std::vector<SoftGid> Network::gidsOf(const std::vector<sim::HostId>& hosts,
                                     std::optional<int> nic) const {
  std::vector<SoftGid> gids;
  for (const sim::HostId host : hosts) {
    for (int each = 0; each < boot_.sites[host].nics; ++each) {
      if (nic.value_or(each) == each) gids.push_back(softGid(host, each));
    }
  }
  return gids;
}

}  // namespace moonquake::live
