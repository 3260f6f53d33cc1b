#include "harness/actions/fault_schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace moonquake::harness {
namespace {

// An act that waits is tried again after each event and submission, and this often in any case.
constexpr Duration kRetryEvery = std::chrono::milliseconds(1);

bool contains(const std::vector<NodeIndex>& nodes, NodeIndex node) {
  return std::ranges::count(nodes, node) > 0;
}

}  // namespace

Schedule::Schedule(const Fault& fault, std::uint64_t seed, History& history, Cluster& cluster)
    : fault_(fault),
      action_(actionOf(*fault.action)),
      history_(history),
      cluster_(cluster),
      random_(seed, "fault " + fault.identity) {
  if (fault.limit) tally_.limit = draw(random_, *fault.limit);
  if (fault.skip.high > 0) tally_.to_skip = draw(random_, fault.skip);
  if (fault.times) strikes_left_ = draw(random_, *fault.times);
}

void Schedule::start() {
  const TimePoint origin = history_.origin();
  if (!fault_.at && (fault_.when || action_.impose != nullptr)) return comeDue(origin);
  const TimePoint first = origin + draw(random_, fault_.at.value_or(Duration(0)));
  at(first, [this, first] { comeDue(first); });
}

void Schedule::heal() {
  healed_ = true;
  events_awaited_ = 0;
  endAct();
  while (!in_force_.empty()) undo(in_force_.begin());
}

std::uint64_t Schedule::fired() const {
  return fired_ +
         std::ranges::count_if(unmet_, [this](auto& spells) { return metTraffic(spells); });
}

bool Schedule::metTraffic(const std::vector<Spell*>& spells) const {
  return std::ranges::any_of(spells, [this](Spell* spell) { return cluster_.hadTraffic(*spell); });
}

void Schedule::at(TimePoint when, Closure action) {
  if (when >= history_.healing()) return;
  cluster_.at(when, [this, action = std::move(action)] {
    if (!healed_) action();
  });
}

// `for` and `every` count from `since`, which for a fault from before start-up is traffic's start.
void Schedule::comeDue(TimePoint since) {
  if (fault_.when) {
    events_awaited_ = draw(random_, fault_.nth);
  } else {
    strike(choose(fault_.nodes), since);
  }
}

void Schedule::repeatAfter(TimePoint last) {
  if (!fault_.every || --strikes_left_ == 0) return;
  const TimePoint next = last + draw(random_, *fault_.every);
  at(next, [this, next] { comeDue(next); });
}

void Schedule::emitted(const EngineEvent& event) {
  retrySoon();
  if (events_awaited_ == 0 || event.type != fault_.when) return;
  const std::vector<NodeIndex> involved = nodesIn(event);
  if (involved.empty() || --events_awaited_ > 0) return;

  std::vector<NodeIndex> nodes = choose(fault_.any_node ? involved : fault_.nodes);
  const TimePoint when = history_.now() + draw(random_, fault_.after.value_or(Duration(0)));
  at(when, [this, nodes = std::move(nodes), when] { strike(nodes, when); });
}

std::vector<NodeIndex> Schedule::nodesIn(const EngineEvent& event) const {
  const auto is_peer = [this](std::optional<NodeIndex> other) {
    return fault_.peers.empty() || !other || contains(fault_.peers, *other);
  };
  std::vector<NodeIndex> nodes;
  if (contains(fault_.nodes, event.node) && is_peer(event.peer)) nodes.push_back(event.node);
  if (event.peer && contains(fault_.nodes, *event.peer) && is_peer(event.node)) {
    nodes.push_back(*event.peer);
  }
  return nodes;
}

std::vector<NodeIndex> Schedule::choose(const std::vector<NodeIndex>& candidates) {
  if (!fault_.any_node) return candidates;
  return {candidates[random_.below(candidates.size())]};
}

void Schedule::strike(std::vector<NodeIndex> nodes, TimePoint since) {
  Strike strike(fault_, cluster_, std::move(nodes), Random(random_.next()), tally_);
  came_due_ = true;
  if (action_.impose != nullptr) {
    impose(std::move(strike), since);
  } else {
    // An act that still waits is not done twice over.
    endAct();
    waiting_.emplace(InForce{std::move(strike)});
    act();
  }
  repeatAfter(since);
}

void Schedule::impose(Strike strike, TimePoint since) {
  const auto in_force = in_force_.insert(in_force_.end(), {std::move(strike)});
  for (const NodeIndex node : in_force->strike.nodes) in_force->spells.push_back(&beginSpell(node));
  action_.impose(in_force->strike);
  if (fault_.lasts) at(since + draw(random_, *fault_.lasts), [this, in_force] { undo(in_force); });
}

void Schedule::undo(std::list<InForce>::iterator in_force) {
  for (Spell* spell : in_force->spells) {
    spell->end = history_.now();
    history_.note(history_.name(spell->node), fmt::format("{} ends", action_.spec.name));
  }
  // A node that comes back forgets the ticks that it has missed, so this is asked first.
  const bool met = metTraffic(in_force->spells);
  in_force->strike.undo();
  if (in_force->strike.hasHit()) {
    if (met) {
      ++fired_;
    } else if (!action_.spec.traits.leaves_no_trace) {
      unmet_.push_back(std::move(in_force->spells));
    }
  }
  in_force_.erase(in_force);
}

void Schedule::act() {
  if (!waiting_) return;
  Strike& strike = waiting_->strike;
  std::erase_if(strike.nodes, [this, &strike](NodeIndex node) {
    const std::size_t hits = action_.act(strike, node);
    if (hits == 0) return false;
    strike.countHits(hits);
    waiting_->spells.emplace_back(&beginSpell(node))->end = history_.now();
    return true;
  });
  if (strike.nodes.empty()) return endAct();
  if (std::exchange(retry_armed_, true)) return;
  at(history_.now() + kRetryEvery, [this] {
    retry_armed_ = false;
    act();
  });
}

void Schedule::endAct() {
  if (waiting_ && waiting_->strike.hasHit()) unmet_.push_back(std::move(waiting_->spells));
  waiting_.reset();
}

void Schedule::retrySoon() {
  if (waiting_) at(history_.now(), [this] { act(); });
}

Spell& Schedule::beginSpell(NodeIndex node) {
  history_.note(history_.name(node), "fault " + fault_.identity);
  const Harm harm = action_.harm == nullptr ? Harm() : action_.harm(fault_);
  return history_.begin({.fault = &fault_, .node = node, .harm = harm, .begin = history_.now()});
}

}  // namespace moonquake::harness
