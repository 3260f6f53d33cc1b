// A summary of a run over time, whose size does not grow with the run's length. Times are seconds
// from the start of traffic, so times during start-up are negative.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace moonquake::reports {

/// Something that happened `count` times between two instants. If there were too many to list,
/// adjacent spans were merged. Otherwise `count` is 1 and the times are exact.
struct TimelineSpan {
  double from = 0;
  double to = 0;
  std::uint64_t count = 1;

  bool operator==(const TimelineSpan&) const = default;
};

/// The spans of one state, fault or event type on one node.
struct TimelineTrack {
  std::string name;
  std::vector<TimelineSpan> spans;  ///< Sorted by `from`.

  bool operator==(const TimelineTrack&) const = default;
};

struct NodeTimeline {
  std::string node;
  std::vector<TimelineTrack> states;  ///< These are named "down" and "frozen".
  std::vector<TimelineTrack> faults;  ///< Each is named by its YAML: "{do: kill, node: a}".
  std::vector<TimelineTrack> events;  ///< Each is named by its type: "rail_down".

  bool operator==(const NodeTimeline&) const = default;
};

/// Counts the tasks that ended between the end of the previous bucket, or 0, and `to`.
struct TrafficBucket {
  double to = 0;
  std::uint64_t completed = 0;
  std::uint64_t failed = 0;
  std::uint64_t bytes = 0;    ///< This and the latencies cover only completed tasks.
  std::uint64_t mean_ns = 0;  ///< A latency runs from submission until the status was read.
  std::uint64_t max_ns = 0;

  bool operator==(const TrafficBucket&) const = default;
};

struct Timeline {
  double start = 0;
  double healing = 0;  ///< The time at which traffic and faults end.
  double end = 0;
  std::vector<NodeTimeline> lanes;
  std::vector<TrafficBucket> buckets;
  /// The times of the run's first violations, in order. Later violations have no time.
  std::vector<double> violation_times;

  bool operator==(const Timeline&) const = default;
};

}  // namespace moonquake::reports
