// A run over time, in a size that does not grow with its length. Times are seconds from the start
// of traffic, so those of the start-up are negative.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace moonquake::reports {

/// Something that happened `count` times between two instants. Where there were too many to list,
/// neighbours have been joined; otherwise `count` is 1 and the times are its own.
struct Span {
  double from = 0;
  double to = 0;
  std::uint64_t count = 1;

  bool operator==(const Span&) const = default;
};

struct Track {
  std::string name;
  std::vector<Span> spans;  ///< In order of `from`.

  bool operator==(const Track&) const = default;
};

struct NodeLane {
  std::string node;
  std::vector<Track> states;  ///< "down" and "frozen".
  std::vector<Track> faults;  ///< Each is named as it is written: "{do: kill, node: a}".
  std::vector<Track> events;  ///< Each is named by its type: "rail_down".

  bool operator==(const NodeLane&) const = default;
};

/// The tasks that ended from the end of the bucket before, or from 0, until `to`.
struct Bucket {
  double to = 0;
  std::uint64_t completed = 0;
  std::uint64_t failed = 0;
  std::uint64_t bytes = 0;    ///< This and the latencies are of the completed ones.
  std::uint64_t mean_ns = 0;  ///< From submission until the status was read.
  std::uint64_t max_ns = 0;

  bool operator==(const Bucket&) const = default;
};

struct Timeline {
  double start = 0;
  double healing = 0;  ///< When traffic and faults end.
  double end = 0;
  std::vector<NodeLane> lanes;
  std::vector<Bucket> buckets;
  /// One for each of the run's first violations. Those after them have no time.
  std::vector<double> violation_times;

  bool operator==(const Timeline&) const = default;
};

}  // namespace moonquake::reports
