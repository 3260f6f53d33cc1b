// Decides when one of a scenario's faults is injected, and on which nodes. It implements all the
// timing keys.
#pragma once

#include "harness/actions/action.h"
#include "harness/workload/run_history.h"

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

namespace moonquake::harness {

class FaultSchedule : public RunObserver {
 public:
  FaultSchedule(const Fault& fault, std::uint64_t seed, RunHistory& history, Cluster& cluster);

  /// Call it before the nodes start. A lasting fault with neither `at` nor `when` is active on
  /// return.
  void start();
  /// Undoes every activation. The fault is never injected afterwards.
  void heal();

  const Fault& fault() const { return fault_; }
  const HitCounter& hitCounter() const { return hit_counter_; }
  /// How many activations have both hit something and affected traffic. Call it after `heal`, when
  /// all tasks have ended.
  std::uint64_t fired() const;
  /// Whether the fault has been triggered at all, even if it hit nothing.
  bool wasTriggered() const { return triggered_; }
  bool awaitsEvent() const { return events_awaited_ > 0; }

  void onEngineEvent(const EngineEvent& event) override;
  void onTaskSubmitted(const TaskRecord& /*task*/) override { retrySoon(); }

 private:
  /// An active fault, with the interval that the history records for each of its nodes.
  struct Activation {
    ActiveFault active;
    std::vector<FaultInterval*> intervals{};
  };

  void at(TimePoint when, Closure action);
  void onDue(TimePoint since);
  void scheduleRepeat(TimePoint last);
  std::vector<NodeIndex> nodesInvolvedIn(const EngineEvent& event) const;
  std::vector<NodeIndex> chooseNodes(const std::vector<NodeIndex>& candidates);
  void trigger(std::vector<NodeIndex> nodes, TimePoint since);
  void activate(ActiveFault active, TimePoint since);
  void undo(std::list<Activation>::iterator activation);
  void tryInject();
  void finishSingleAct();
  bool affectedTraffic(const std::vector<FaultInterval*>& intervals) const;
  void retrySoon();
  FaultInterval& beginInterval(NodeIndex node);

  const Fault& fault_;
  const FaultAction& action_;
  RunHistory& history_;
  Cluster& cluster_;
  /// Each activation forks its own random stream from this one, so that the draws it makes do not
  /// change later activations.
  Random random_;
  HitCounter hit_counter_;
  std::uint64_t activations_left_ = UINT64_MAX;
  std::uint64_t events_awaited_ = 0;
  std::list<Activation> activations_;
  /// A single act that has not finished, with the nodes on which it has had nothing to hit yet.
  std::optional<Activation> pending_act_;
  std::uint64_t fired_ = 0;
  /// The intervals of each activation that has ended, but whose effects may still reach later
  /// traffic.
  std::vector<std::vector<FaultInterval*>> awaiting_traffic_;
  bool triggered_ = false;
  bool retry_armed_ = false;
  bool healed_ = false;
};

}  // namespace moonquake::harness
