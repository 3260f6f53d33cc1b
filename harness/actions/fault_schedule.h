// When one of a scenario's faults happens, and on which nodes: all of its timing keys.
#pragma once

#include "harness/actions/action.h"
#include "harness/workload/run_history.h"

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

namespace moonquake::harness {

class Schedule : public Witness {
 public:
  Schedule(const Fault& fault, std::uint64_t seed, History& history, Cluster& cluster);

  /// Before the nodes start. A condition that has no time of its own is in force on return.
  void start();
  /// Undoes all that is in force. Nothing happens afterwards.
  void heal();

  const Fault& fault() const { return fault_; }
  const Tally& tally() const { return tally_; }
  /// How often it has hit something and met traffic. Ask after `heal`, when the tasks have ended.
  std::uint64_t fired() const;
  /// Whether it was due at any time.
  bool cameDue() const { return came_due_; }
  bool awaitsEvent() const { return events_awaited_ > 0; }

  void emitted(const EngineEvent& event) override;
  void submitted(const Task& /*task*/) override { retrySoon(); }

 private:
  struct InForce {
    Strike strike;
    std::vector<Spell*> spells{};
  };

  void at(TimePoint when, Closure action);
  void comeDue(TimePoint since);
  void repeatAfter(TimePoint last);
  std::vector<NodeIndex> nodesIn(const EngineEvent& event) const;
  std::vector<NodeIndex> choose(const std::vector<NodeIndex>& candidates);
  void strike(std::vector<NodeIndex> nodes, TimePoint since);
  void impose(Strike strike, TimePoint since);
  void undo(std::list<InForce>::iterator in_force);
  void act();
  void endAct();
  bool metTraffic(const std::vector<Spell*>& spells) const;
  void retrySoon();
  Spell& beginSpell(NodeIndex node);

  const Fault& fault_;
  const Action& action_;
  History& history_;
  Cluster& cluster_;
  /// Each strike forks a stream of its own, so that what it meets does not move the later ones.
  Random random_;
  Tally tally_;
  std::uint64_t strikes_left_ = UINT64_MAX;
  std::uint64_t events_awaited_ = 0;
  std::list<InForce> in_force_;
  /// A single act, with those of its nodes that have had nothing to act on yet.
  std::optional<InForce> waiting_;
  std::uint64_t fired_ = 0;
  /// The spells of each strike that is over, and whose effects later traffic may yet meet.
  std::vector<std::vector<Spell*>> unmet_;
  bool came_due_ = false;
  bool retry_armed_ = false;
  bool healed_ = false;
};

}  // namespace moonquake::harness
