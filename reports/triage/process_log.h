// The part of a log that one process wrote: its open reports, and the test case that it is running.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reports/triage/log_shape.h"
#include "reports/triage/sighting.h"
#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

class LogParser;

class ProcessLog {
 public:
  ProcessLog(LogParser& log, std::string source) : log_(log), source_(std::move(source)) {}

  LogParser& log() const { return log_; }
  const std::string& source() const { return source_; }
  StackTrace newStack() const;

  /// Returns a sighting that begins with `line`, in the test that is running.
  FailureSighting newSighting(std::string_view line, std::string_view kind = {}) const;
  void add(FailureSighting sighting);
  void openReport(std::unique_ptr<ReportParser> report);

  /// A case that has not ended when the process ends is reported as a hang.
  void beginCase(std::string_view name);
  void endCase(std::string_view name);
  bool inCase() const { return !current_case_.empty(); }

  /// Offers the line to the open reports. Returns true if one consumed it.
  bool offerToReports(const LogLine& line);
  bool hasOpenReport() const { return !reports_.empty(); }
  bool isIdle() const {
    return !hasOpenReport() && current_case_.empty() && suspended_cases_.empty() && !abort_message_;
  }
  /// Finishes the open reports with the lines that they have so far.
  void finishReports();
  void end();

 private:
  struct OpenReport {
    std::unique_ptr<ReportParser> report;
    int lines_since_match = 0;
  };

  void closeReport(std::size_t index);
  void closeInterruptible();
  void suspendCase();
  bool mergeIntoAbortMessage(const FailureSighting& sighting);

  LogParser& log_;
  std::string source_;
  std::string current_case_;
  /// Cases that were still running when another began, perhaps in another process. Each is stored
  /// as a hang, in case it never ends.
  std::vector<FailureSighting> suspended_cases_;
  std::vector<OpenReport> reports_;  ///< The report that consumed a line most recently is first.
  std::optional<FailureSighting> abort_message_;
};

}  // namespace moonquake::reports
