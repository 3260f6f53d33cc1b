// Measures the tasks that are submitted within a span of time, for `expect` and for a run's stats.
#pragma once

#include "harness/run/growth.h"
#include "harness/scenario/expect.h"
#include "harness/workload/history.h"
#include "reports/results/results.h"

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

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
  /// Of the failures that it measures, those at a deadline that was shorter than `recovery` needs.
  std::uint64_t hastyTimeouts(const Expectation& expectation) const;
  /// Here each task is followed to its end, also if that comes after the window has closed.
  const reports::Stats& stats() const { return stats_; }

  void submitted(const Task& task) override;
  void ended(const Task& task) override;
  void emitted(const EngineEvent& event) override;
  void counted(NodeIndex node, const Holdings& holdings) override;

 private:
  struct Wait {
    std::uint64_t outstanding = 0;
    TimePoint since{};
  };

  bool covers(TimePoint time) const { return opens_ <= time && time < closes_; }
  bool covers(const Task& task) const;
  Wait& waitOf(const Task& task);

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
  std::map<FailureReason, std::uint64_t> hasty_;
  std::map<std::pair<NodeIndex, NodeIndex>, Wait> waits_;
  Duration stall_{};
  std::uint64_t connects_ = 0;
  std::size_t qps_ = 0;
  std::size_t descriptors_ = 0;
  Growth memory_growth_{opens_, closes_};
  Growth descriptor_growth_{opens_, closes_};
  Growth qp_growth_{opens_, closes_};
};

}  // namespace moonquake::harness
