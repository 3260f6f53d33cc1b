// Measures the tasks that are submitted within a span of time, for `expect` and for a run's stats.
#pragma once

#include "harness/checkers/path_availability.h"
#include "harness/run/growth_meter.h"
#include "harness/run/stall_meter.h"
#include "harness/scenario/expect.h"
#include "harness/workload/run_history.h"
#include "reports/results/results.h"

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace moonquake::harness {

class Window : public Witness {
 public:
  /// It covers one flow, or all; and `between`, or all of the duration and the start-up before it.
  Window(const History& history, std::optional<std::size_t> flow,
         std::optional<DurationRange> between);

  /// Have the nodes counted at that instant.
  TimePoint closes() const { return closes_; }
  std::uint64_t measure(const Expectation& expectation) const;
  /// Whether any task of the kind that it counts has completed, if only after the window closed.
  bool everCompleted(const Expectation& expectation) const;
  /// Of what it measures for `failed`, `unsent` or `stall`, the part that a faster machine would
  /// have had too.
  std::uint64_t measureAtAnySpeed(const Expectation& expectation, const Paths& paths) const;
  /// Here each task is followed to its end, also if that comes after the window has closed.
  reports::Stats stats() const;
  /// Its lanes that had a batch due in it, and neither submitted a task in it nor lost one unsent.
  std::vector<LaneIndex> silentLanes() const;
  /// The part of it in which the lane's flow runs and its source has joined. It may be negative.
  Paths::Period activePeriod(LaneIndex lane) const;

  void submitted(const Task& task) override;
  void concluded(const Task& task) override;
  void blocked(LaneIndex lane, bool is_blocked) override;
  void missedBatch(LaneIndex lane) override;
  void neverSent(const Unsent& unsent) override;
  void emitted(const EngineEvent& event) override;
  void counted(NodeIndex node, const Holdings& holdings) override;

 private:
  /// Tasks that a slow machine may have cost, unless their pair was cut off all through `period`.
  struct Loss {
    Measure measure{};
    FailureReason reason{};
    std::uint64_t tasks = 0;
    LaneIndex lane = 0;
    Paths::Period period{};
  };

  bool covers(TimePoint time) const { return opens_ <= time && time < closes_; }
  bool covers(LaneIndex lane) const { return !flow_ || history_.lanes()[lane].flow == *flow_; }
  bool covers(const Task& task) const { return covers(task.submitted) && covers(task.lane); }
  bool hadBatchDue(LaneIndex lane) const;

  const History& history_;
  std::optional<std::size_t> flow_;
  TimePoint opens_;
  TimePoint closes_;
  /// The flow's pairs. Empty for all flows.
  std::set<std::pair<NodeIndex, NodeIndex>> pairs_;
  std::set<NodeIndex> nodes_;

  reports::Stats stats_;
  std::uint64_t completed_in_time_ = 0;
  std::map<TransportType, std::uint64_t> bytes_in_time_;
  std::set<TransportType> carriers_;
  std::map<FailureReason, std::uint64_t> failed_;
  std::vector<Loss> doubtful_;
  std::set<LaneIndex> measured_lanes_;
  StallMeter stalls_;
  std::uint64_t connects_ = 0;
  std::size_t qps_ = 0;
  std::size_t descriptors_ = 0;
  Growth memory_growth_{opens_, closes_};
  Growth descriptor_growth_{opens_, closes_};
  Growth qp_growth_{opens_, closes_};
};

}  // namespace moonquake::harness
