// Records a run's timeline for the report, at a constant cost for each task and event.
#pragma once

#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "harness/workload/history_records.h"
#include "harness/workload/run_history.h"
#include "reports/results/timeline.h"

namespace moonquake::harness {

inline double toSeconds(Duration time) { return std::chrono::duration<double>(time).count(); }

/// A list of time spans with a bounded size. As it fills, spans that are close together are merged
/// and counted.
class BoundedSpanList {
 public:
  static constexpr std::size_t kCapacity = 128;

  /// Call it in increasing order of `from`.
  void add(Duration from, Duration to);
  /// Merges adjacent spans until at most `size` are left. `size` must be at least 1.
  void shrinkTo(std::size_t size);

  std::size_t size() const { return spans_.size(); }
  std::vector<reports::TimelineSpan> spans() const;

 private:
  struct CountedSpan {
    Duration from;
    Duration to;
    std::uint64_t count;
  };

  void append(const CountedSpan& span);

  std::vector<CountedSpan> spans_;
  Duration merge_gap_{0};  ///< Spans that are no further apart than this are merged.
};

/// A time series of throughput and latency, over a period whose length need not be known in
/// advance.
class ThroughputBuckets {
 public:
  /// The period starts at `from`. `width` doubles whenever `max_buckets` buckets do not reach far
  /// enough.
  ThroughputBuckets(Duration from, Duration width, std::size_t max_buckets)
      : from_(from), width_(width), max_buckets_(max_buckets) {}

  void add(Duration time, const TaskRecord& ended);
  /// Ends the period at `to`, which must be no earlier than any task that was added.
  void appendTo(std::vector<reports::TrafficBucket>& buckets, Duration to);

 private:
  struct BucketTotals {
    std::uint64_t completed = 0;
    std::uint64_t failed = 0;
    std::uint64_t bytes = 0;
    double total_ns = 0;
    Duration max_latency{0};

    void add(const BucketTotals& other);
  };

  BucketTotals& at(Duration time);

  Duration from_;
  Duration width_;
  std::size_t max_buckets_;
  std::vector<BucketTotals> totals_;
};

class TimelineRecorder : public RunObserver {
 public:
  static constexpr std::size_t kTrafficBuckets = 100;
  static constexpr std::size_t kRecoveryBuckets = 24;
  /// The limit for all nodes together. It is exceeded only if there are more tracks than this,
  /// since each keeps one span.
  static constexpr std::size_t kMaxSpans = 400;

  /// Registers itself as an observer of the history.
  explicit TimelineRecorder(RunHistory& history);

  /// Fills in everything but `violation_times`. Call it once, when the run is over.
  void report(reports::Timeline& timeline);

  void onTaskOutcome(const TaskRecord& task) override;
  void onEngineEvent(const EngineEvent& event) override;
  void onNodeStarted(NodeIndex node) override;
  void onNodeExited(NodeIndex node, const NodeResourceCounts& left) override;
  void onRecoveryEnded() override { recovery_ended_ = true; }

 private:
  struct NodeTracks {
    std::optional<Duration> down_since;
    std::map<std::string_view, BoundedSpanList> states;
    std::map<std::string_view, BoundedSpanList> faults;
    std::map<std::string_view, BoundedSpanList> events;
  };

  Duration since(TimePoint time) const { return time - history_.trafficStart(); }
  Duration now() const { return since(history_.now()); }
  void endDowntime(NodeTracks& tracks);
  void addFaultIntervals();
  void shrinkTracks();

  const RunHistory& history_;
  std::vector<NodeTracks> nodes_;
  // The two phases have separate buckets, so that a long wait for a deadline does not coarsen the
  // traffic before it.
  ThroughputBuckets traffic_;
  ThroughputBuckets recovery_;
  bool recovery_ended_ = false;
};

}  // namespace moonquake::harness
