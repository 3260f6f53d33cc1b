// Parses one log in a single pass, using memory that does not grow with the log.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "reports/triage/failure_collector.h"
#include "reports/triage/process_log.h"

namespace moonquake::reports {

/// A test as a runner such as CTest sees it. All output of its processes belongs to it, and it may
/// contain many test cases.
struct RunnerTest {
  std::string name;
  std::string reproduce;
};

/// Returns the name as it is stored and compared: one clean line of bounded length.
std::string cleanTestName(std::string_view name);

class LogParser {
 public:
  /// No sighting gets a rank above `max_rank`.
  LogParser(FailureCollector& collector, const StackFrameFilter& filter,
            RunnerTest runner_test = {}, SightingRank max_rank = SightingRank::kRootCause);

  /// Takes any bytes, split at any point.
  void read(std::string_view bytes);
  void end();
  /// Returns how many sightings so far had the rank kRootCause.
  std::size_t rootCauseCount() const { return root_cause_count_; }
  /// Returns a sighting that says only that the job failed, based on the last lines read. It is for
  /// when nothing better is found.
  FailureSighting unexplainedFailure() const;

  // The members below are for log shapes.
  FailureCollector& collector() const { return collector_; }
  const StackFrameFilter& filter() const { return filter_; }
  FailureSighting newSighting(const std::string& source) const;
  void add(FailureSighting sighting);
  /// Ends all open reports, and returns the kind of the last failure outside a runner's tests.
  /// Returns "hang" if a test case is still running.
  std::string lastFailureKind();
  /// Adds `unexplainedFailure`, on the first call only.
  void onJobFailed();
  /// From now on, the lines of `source` and of the sources nested in it belong to this test.
  void beginRunnerTest(const std::string& source, RunnerTest runner_test);
  /// Also ends the processes of those sources.
  void endRunnerTest(const std::string& source);
  /// The folder in which the current runner was started, if it has printed that.
  std::string test_folder;

 private:
  void readRawLine(std::string_view bytes);
  void readLine(std::string_view text);
  void dispatch(std::string_view text, const std::vector<int>& markers);
  const RunnerTest& runnerTestOf(const std::string& source) const;
  std::string lastLines() const;

  FailureCollector& collector_;
  const StackFrameFilter& filter_;
  RunnerTest runner_test_;
  SightingRank max_rank_;
  std::string partial_line_;
  std::map<std::string, ProcessLog> processes_;
  std::map<std::string, RunnerTest> runner_tests_;
  bool any_report_open_ = false;  ///< Some process has an open report, so every line matters.
  std::array<std::string, 20> tail_;
  std::uint64_t line_count_ = 0;
  std::size_t root_cause_count_ = 0;
  std::string last_kind_;
  bool job_failed_ = false;
  bool truncated_ = false;
};

}  // namespace moonquake::reports
