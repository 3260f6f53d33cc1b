#include "harness/exec/program_cluster.h"

#include <utility>

namespace moonquake::exec {
namespace {

LinkFault::Effect linkEffectOf(sim::RuleEffect effect) {
  switch (effect) {
    case sim::RuleEffect::kHold:
      return LinkFault::kHold;
    case sim::RuleEffect::kDelay:
      return LinkFault::kDelay;
    case sim::RuleEffect::kLoss:
      return LinkFault::kLoss;
    case sim::RuleEffect::kThrottle:
      return LinkFault::kThrottle;
    case sim::RuleEffect::kPartition:
      break;
  }
  return LinkFault::kPartition;
}

}  // namespace

ProgramCluster::ProgramCluster(SupervisedProcesses& processes, CommandProcess& child,
                               sim::EventScheduler& scheduler, std::size_t nics)
    : processes_(processes), child_(child), scheduler_(scheduler), nic_injector_(*this, 0, nics) {}

void ProgramCluster::sendActiveFaults(SupervisedProcess& process) {
  new_process_ = &process;
  nic_injector_.reapplyFaults();
  for (const auto& [id, rule] : rules_) broadcast(rule.fault);
  broadcast(subscription_);
  new_process_ = nullptr;
  process.has_faults = true;
}

void ProgramCluster::setSubscription(preload::FaultSubscription subscription) {
  if (std::exchange(subscription_, subscription) != subscription) broadcast(subscription);
}

void ProgramCluster::recordHits(const SupervisedProcess& process,
                                const preload::LinkHitsReport& hits) {
  const auto rule = rules_.find(hits.fault);
  if (rule == rules_.end()) return;
  std::uint64_t& known = rule->second.hits[process.id];
  known = std::max(known, hits.hits);
}

preload::ExecReply ProgramCluster::answerQuery(const preload::FaultQuery& query) {
  harness::VerbsHookChain& hooks = *fault_hooks_.verbs();
  const VerbsSite site{query.nic};
  switch (query.kind) {
    case preload::FaultQuery::kFailCall:
      return hooks.failCall(query.call, site);
    case preload::FaultQuery::kFailWork:
      return hooks.failWork({}, site);
    case preload::FaultQuery::kFlipBit:
      return hooks.flipBit({}, site);
    case preload::FaultQuery::kHoldCompletion:
      return hooks.holdCompletion(site);
  }
  return {};
}

void ProgramCluster::at(TimePoint when, Closure action) {
  scheduler_.at(when, sim::EventPriority::kFault, std::move(action));
}

sim::RuleId ProgramCluster::addRule(sim::FaultRule rule) {
  const preload::AddLinkFault fault{.fault = ++rules_added_,
                                    .effect = linkEffectOf(rule.effect),
                                    .nic = rule.nic,
                                    .one_way = rule.one_way,
                                    .delay = rule.delay,
                                    .jitter = rule.jitter,
                                    .chance = rule.chance,
                                    .limit = rule.max_lost,
                                    .bytes_per_second = bytesPerSecond(rule),
                                    .seed = rule.random.next()};
  rules_.emplace(fault.fault, InstalledLinkFault{fault});
  broadcast(fault);
  return fault.fault;
}

std::uint64_t ProgramCluster::removeRule(sim::RuleId rule) {
  for (auto& [id, process] : processes_.all()) {
    if (!process.has_faults) continue;
    const preload::ExecReply hits =
        processes_.sendCommand(child_, process, preload::RemoveLinkFault{rule});
    recordHits(process, {rule, hits.value_or(0)});
  }
  const auto removed = rules_.extract(rule);
  std::uint64_t sum = 0;
  for (const auto& [process, hits] : removed.mapped().hits) sum += hits;
  return sum;
}

std::size_t ProgramCluster::tearDownQps(NodeIndex /*node*/, QpTeardown how,
                                        const harness::QpFilter& filter) {
  preload::TearDownQps command{how, 0};
  for (int nic = 0; std::cmp_less(nic, nic_injector_.nics()); ++nic) {
    if (filter({nic})) command.nics |= 1U << nic;
  }
  return broadcast(command);
}

void ProgramCluster::releaseCompletions(NodeIndex /*node*/) {
  broadcast(preload::ReleaseCompletions());
}

void ProgramCluster::setPortUp(std::size_t nic, bool up, bool silent) {
  broadcast(preload::SetPortUp{nic, up, silent});
}

void ProgramCluster::setFailed(std::size_t nic, bool failed) {
  broadcast(preload::SetDeviceFailed{nic, failed});
}

void ProgramCluster::changeGid(std::size_t nic, const SoftGid& gid) {
  broadcast(preload::ChangeGid{nic, gid[preload::kNetworkByte]});
}

std::size_t ProgramCluster::overrunCqs(std::size_t nic) {
  return broadcast(preload::OverrunCqs{nic});
}

std::uint64_t ProgramCluster::broadcast(const preload::SupervisorCommand& command) {
  std::uint64_t sum = 0;
  for (auto& [id, process] : processes_.all()) {
    if (new_process_ != nullptr ? &process != new_process_ : !process.has_faults) continue;
    sum += processes_.sendCommand(child_, process, command).value_or(0);
  }
  return sum;
}

}  // namespace moonquake::exec
