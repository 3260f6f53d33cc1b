// Reads one log in one pass, in memory that does not grow with it.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "reports/triage/failure_collector.h"
#include "reports/triage/process_log.h"

namespace moonquake::reports {

/// A test of a runner such as CTest, which owns all that its processes print.
struct Suite {
  std::string name;
  std::string reproduce;
};

/// As it is stored and compared: one clean line of bounded length.
std::string testName(std::string_view name);

class Log {
 public:
  /// No sighting gets a rank above `ceiling`.
  Log(Tally& tally, const FrameFilter& filter, Suite suite = {}, Rank ceiling = Rank::kCause);

  /// Any bytes, cut anywhere.
  void read(std::string_view bytes);
  void end();
  /// How many sightings so far were causes.
  std::size_t causes() const { return causes_; }
  /// Says that the job failed, by the lines read so far, for when nothing better is found.
  Sighting unexplained() const;

  // For shapes.
  Tally& tally() const { return tally_; }
  const FrameFilter& filter() const { return filter_; }
  Sighting sight(const std::string& source) const;
  void add(Sighting sighting);
  /// Ends all reports, and gives the kind of the last failure outside a runner's tests; "hang" if
  /// a case is still running.
  std::string lastKind();
  /// Adds `unexplained`, the first time.
  void jobFailed();
  /// From now on, the lines of `source` and of the sources within it are this suite's.
  void beginSuite(const std::string& source, Suite suite);
  /// Ends those sources' processes too.
  void endSuite(const std::string& source);
  /// Where the runner that is under way was started, if it has said.
  std::string test_folder;

 private:
  void readBytesOfLine(std::string_view bytes);
  void readLine(std::string_view text);
  void dispatch(std::string_view text, const std::vector<int>& cues);
  const Suite& suiteOf(const std::string& source) const;
  std::string lastLines() const;

  Tally& tally_;
  const FrameFilter& filter_;
  Suite suite_;
  Rank ceiling_;
  std::string partial_;
  std::map<std::string, Process> processes_;
  std::map<std::string, Suite> suites_;
  bool reading_ = false;  ///< Some process has a report open, so every line matters.
  std::array<std::string, 20> tail_;
  std::uint64_t lines_ = 0;
  std::size_t causes_ = 0;
  std::string last_kind_;
  bool failed_ = false;
  bool cut_ = false;
};

}  // namespace moonquake::reports
