#include "harness/exec/program_cluster.h"

#include <utility>

namespace moonquake::exec {
namespace {

LinkFault::Effect linkEffectOf(sim::Effect effect) {
  switch (effect) {
    case sim::Effect::kHold:
      return LinkFault::kHold;
    case sim::Effect::kDelay:
      return LinkFault::kDelay;
    case sim::Effect::kLoss:
      return LinkFault::kLoss;
    case sim::Effect::kThrottle:
      return LinkFault::kThrottle;
    case sim::Effect::kPartition:
      break;
  }
  return LinkFault::kPartition;
}

}  // namespace

ProgramCluster::ProgramCluster(Guests& guests, Child& child, sim::Scheduler& scheduler,
                               std::size_t nics)
    : guests_(guests), child_(child), scheduler_(scheduler), hardware_(*this, 0, nics) {}

void ProgramCluster::admit(Guest& guest) {
  newcomer_ = &guest;
  hardware_.breakAnew();
  for (const auto& [id, rule] : rules_) orderAll(rule.fault);
  orderAll(interest_);
  newcomer_ = nullptr;
  guest.admitted = true;
}

void ProgramCluster::setInterest(preload::Interest interest) {
  if (std::exchange(interest_, interest) != interest) orderAll(interest);
}

void ProgramCluster::noteHits(const Guest& guest, const preload::LinkHits& hits) {
  const auto rule = rules_.find(hits.fault);
  if (rule == rules_.end()) return;
  std::uint64_t& known = rule->second.hits[guest.id];
  known = std::max(known, hits.hits);
}

preload::Answer ProgramCluster::decide(const preload::Question& question) {
  harness::VerbsSeam& seam = *seams_.verbs();
  const VerbsSite site{question.nic};
  switch (question.kind) {
    case preload::Question::kFailCall:
      return seam.failCall(question.call, site);
    case preload::Question::kFailWork:
      return seam.failWork({}, site);
    case preload::Question::kFlipBit:
      return seam.flipBit({}, site);
    case preload::Question::kHoldCompletion:
      return seam.holdCompletion(site);
  }
  return {};
}

void ProgramCluster::at(TimePoint when, Closure action) {
  scheduler_.at(when, sim::Priority::kFault, std::move(action));
}

sim::RuleId ProgramCluster::addRule(sim::Rule rule) {
  const preload::AddLinkFault fault{.fault = ++rules_added_,
                                    .effect = linkEffectOf(rule.effect),
                                    .nic = rule.nic,
                                    .one_way = rule.one_way,
                                    .delay = rule.delay,
                                    .jitter = rule.jitter,
                                    .chance = rule.chance,
                                    .limit = rule.most_lost,
                                    .bytes_per_second = bytesPerSecond(rule),
                                    .seed = rule.random.next()};
  rules_.emplace(fault.fault, OnLinks{fault});
  orderAll(fault);
  return fault.fault;
}

std::uint64_t ProgramCluster::removeRule(sim::RuleId rule) {
  for (auto& [id, guest] : guests_.all()) {
    if (!guest.admitted) continue;
    const preload::Answer hits = guests_.order(child_, guest, preload::RemoveLinkFault{rule});
    noteHits(guest, {rule, hits.value_or(0)});
  }
  const auto removed = rules_.extract(rule);
  std::uint64_t sum = 0;
  for (const auto& [guest, hits] : removed.mapped().hits) sum += hits;
  return sum;
}

std::size_t ProgramCluster::tearDownQps(NodeIndex /*node*/, QpTeardown how,
                                        const harness::QpChoice& chosen) {
  preload::TearDownQps order{how, 0};
  for (int nic = 0; std::cmp_less(nic, hardware_.nics()); ++nic) {
    if (chosen({nic})) order.nics |= 1U << nic;
  }
  return orderAll(order);
}

void ProgramCluster::releaseCompletions(NodeIndex /*node*/) {
  orderAll(preload::ReleaseCompletions());
}

void ProgramCluster::setPortUp(std::size_t nic, bool up, bool silent) {
  orderAll(preload::SetPortUp{nic, up, silent});
}

void ProgramCluster::setFailed(std::size_t nic, bool failed) {
  orderAll(preload::SetFailed{nic, failed});
}

void ProgramCluster::changeGid(std::size_t nic, const SoftGid& gid) {
  orderAll(preload::ChangeGid{nic, gid[preload::kNetworkByte]});
}

std::size_t ProgramCluster::overrunCqs(std::size_t nic) {
  return orderAll(preload::OverrunCqs{nic});
}

std::uint64_t ProgramCluster::orderAll(const preload::Order& order) {
  std::uint64_t sum = 0;
  for (auto& [id, guest] : guests_.all()) {
    if (newcomer_ != nullptr ? &guest != newcomer_ : !guest.admitted) continue;
    sum += guests_.order(child_, guest, order).value_or(0);
  }
  return sum;
}

}  // namespace moonquake::exec
