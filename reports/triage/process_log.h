// The lines of one writer within a log: its open reports, and the test that it is running.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reports/triage/log_shape.h"
#include "reports/triage/sighting.h"
#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

class Log;

class Process {
 public:
  Process(Log& log, std::string source) : log_(log), source_(std::move(source)) {}

  Log& log() const { return log_; }
  const std::string& source() const { return source_; }
  Stack newStack() const;

  /// A sighting that begins with `line`, in the test that is running.
  Sighting sight(std::string_view line, std::string_view kind = {}) const;
  void add(Sighting sighting);
  void open(std::unique_ptr<Report> report);

  /// A case that has no end when the process ends is reported as a hang.
  void beginCase(std::string_view name);
  void endCase(std::string_view name);
  bool inCase() const { return !case_.empty(); }

  /// Offers the line to the open reports. True if one took it.
  bool continues(const Line& line);
  bool reading() const { return !reports_.empty(); }
  bool idle() const { return !reading() && case_.empty() && set_aside_.empty() && !last_words_; }
  /// Ends its reports, as they are.
  void flush();
  void end();

 private:
  struct Open {
    std::unique_ptr<Report> report;
    int lines_missed = 0;
  };

  void close(std::size_t index);
  void closeBrief();
  void setCaseAside();
  bool completesLastWords(const Sighting& sighting);

  Log& log_;
  std::string source_;
  std::string case_;
  /// Cases that were running when another began, perhaps in another process, as hangs.
  std::vector<Sighting> set_aside_;
  std::vector<Open> reports_;  ///< The last to take a line is first.
  std::optional<Sighting> last_words_;
};

}  // namespace moonquake::reports
