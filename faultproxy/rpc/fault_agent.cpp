#include "faultproxy/rpc/fault_agent.h"

#include <utility>

namespace moonquake::rpc {

FaultAgent::FaultAgent(std::shared_ptr<RemoteVerbsFaults> faults, std::shared_ptr<FaultVerbs> verbs,
                       std::shared_ptr<SoftFabric> fabric, std::uint16_t host)
    : faults_(std::move(faults)),
      verbs_(std::move(verbs)),
      fabric_(std::move(fabric)),
      host_(host) {}

std::size_t FaultAgent::tearDownQps(QpTeardown how) {
  return verbs_->tearDownQps(
      how, [this](const VerbsSite& site) { return faults_->shouldTearDownQp(site); });
}

void FaultAgent::setPortUp(std::size_t nic, bool up, bool silent) {
  fabric_->device()->setPortUp(nic, up, silent);
}

void FaultAgent::setFailed(std::size_t nic, bool failed) {
  fabric_->device()->setFailed(nic, failed);
}

void FaultAgent::changeGid(std::size_t nic, std::uint8_t network) {
  SoftGid gid = softGid(host_, nic);
  gid[kNetworkByte] = network;
  fabric_->device()->changeGid(nic, gid);
}

std::size_t FaultAgent::overrunCqs(std::size_t nic) { return fabric_->device()->overrunCqs(nic); }

void FaultAgent::addRule(RuleId id, const LinkFault& fault) {
  const std::lock_guard lock(mutex_);
  rules_[id] = {fabric_->add(fault)};
}

std::uint64_t FaultAgent::removeRule(RuleId id) {
  const std::lock_guard lock(mutex_);
  const auto rule = rules_.extract(id);
  if (!rule) return 0;
  fabric_->remove(rule.mapped().link_fault);
  return takeHitsOf(rule.mapped());
}

std::uint64_t FaultAgent::takeHits(RuleId id) {
  const std::lock_guard lock(mutex_);
  const auto rule = rules_.find(id);
  return rule == rules_.end() ? 0 : takeHitsOf(rule->second);
}

bool FaultAgent::hasRules() const {
  const std::lock_guard lock(mutex_);
  return !rules_.empty();
}

void FaultAgent::reportHits(const std::function<void(RuleId id, std::uint64_t hits)>& report) {
  const std::lock_guard lock(mutex_);
  for (auto& [id, rule] : rules_) {
    if (const std::uint64_t hits = takeHitsOf(rule)) report(id, hits);
  }
}

void FaultAgent::heal() {
  subscribe(0);
  releaseCompletions();
  const std::lock_guard lock(mutex_);
  for (const auto& [id, rule] : std::exchange(rules_, {})) fabric_->remove(rule.link_fault);
}

std::uint64_t FaultAgent::takeHitsOf(InstalledRule& rule) const {
  const std::uint64_t hits = fabric_->hits(rule.link_fault);
  return hits - std::exchange(rule.hits_taken, hits);
}

}  // namespace moonquake::rpc
