#include "harness/exec/program_cluster.h"

#include <utility>

#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"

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

LinkFault linkFaultFor(sim::FaultRule rule, std::uint16_t host, std::size_t nics) {
  LinkFault fault{.effect = linkEffectOf(rule.effect),
                  .one_way = rule.one_way,
                  .delay = rule.delay,
                  .jitter = rule.jitter,
                  .chance = rule.chance,
                  .limit = rule.max_lost,
                  .bytes_per_second = bytesPerSecond(rule),
                  .seed = rule.random.next(),
                  .also_sent = true};
  for (int nic = 0; std::cmp_less(nic, nics); ++nic) {
    if (rule.nic.value_or(nic) == nic) fault.nics.push_back(softGid(host, nic));
  }
  return fault;
}

template <auto Method, typename... Args>
rpc::Frame callOf(const Args&... args) {
  return rpc::makeFrame<Method>(rpc::Frame::Kind::kCall, args...);
}

}  // namespace

ProgramCluster::ProgramCluster(SupervisedProcesses& processes, CommandProcess& child,
                               sim::EventScheduler& scheduler, std::size_t nics)
    : processes_(processes),
      child_(child),
      scheduler_(scheduler),
      agent_(*this, *fault_hooks_.verbs(), nics) {}

void ProgramCluster::sendActiveFaults(SupervisedProcess& process) {
  process.has_faults = true;
  new_process_ = &process;
  agent_.reapplyFaults();
  for (const auto& [id, rule] : rules_) sendRule(id);
  sendTriggerPoints();
  new_process_ = nullptr;
}

void ProgramCluster::setSubscription(rpc::QueryMask queries, std::uint32_t trigger_points) {
  agent_.updateSubscription(queries);
  if (std::exchange(trigger_points_, trigger_points) != trigger_points) sendTriggerPoints();
}

void ProgramCluster::recordHits(sim::RuleId rule, std::uint64_t hits) {
  if (const auto active = rules_.find(rule); active != rules_.end()) active->second.hits += hits;
}

void ProgramCluster::at(TimePoint when, Closure action) {
  scheduler_.at(when, sim::EventPriority::kFault, std::move(action));
}

sim::RuleId ProgramCluster::addRule(sim::FaultRule rule) {
  const sim::RuleId id = ++rules_added_;
  rules_.emplace(id, ActiveRule{std::move(rule)});
  sendRule(id);
  return id;
}

std::uint64_t ProgramCluster::removeRule(sim::RuleId rule) {
  recordHits(rule, sumOverAgents(callOf<&rpc::FaultAgent::removeRule>(rule)));
  return rules_.extract(rule).mapped().hits;
}

void ProgramCluster::callAgents(const rpc::Frame& call) {
  for (SupervisedProcess* process : recipients()) processes_.call(child_, *process, call);
}

std::size_t ProgramCluster::sumOverAgents(const rpc::Frame& call) {
  std::size_t sum = 0;
  for (SupervisedProcess* process : recipients()) {
    if (const auto reply = processes_.call(child_, *process, call))
      sum += rpc::decode<std::size_t>(*reply);
  }
  return sum;
}

std::vector<SupervisedProcess*> ProgramCluster::recipients() {
  std::vector<SupervisedProcess*> chosen;
  for (auto& [id, process] : processes_.all()) {
    if (process.has_faults && (new_process_ == nullptr || new_process_ == &process))
      chosen.push_back(&process);
  }
  return chosen;
}

void ProgramCluster::sendRule(sim::RuleId id) {
  for (SupervisedProcess* process : recipients()) {
    processes_.call(
        child_, *process,
        callOf<&rpc::FaultAgent::addRule>(
            id, linkFaultFor(rules_.at(id).rule, process->host, agent_.nicInjector()->nics())));
  }
}

void ProgramCluster::sendTriggerPoints() {
  callAgents(callOf<&preload::ProcessControl::setTriggerPoints>(trigger_points_));
}

}  // namespace moonquake::exec
