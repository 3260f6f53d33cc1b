// The interface of a log shape, which recognises the output of one tool. To add a shape, put a file
// in shapes/ and a line in its table.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "reports/triage/sighting.h"

namespace moonquake::reports {

class ProcessLog;

struct LogLine {
  std::string_view text;    ///< Cleaned, not blank, and without the known prefixes.
  bool has_marker = false;  ///< The line contains the marker of some shape.
};

/// Parses one multi-line report, such as a sanitizer's. Unrelated lines may come between its own.
class ReportParser {
 public:
  enum class LineResult : std::uint8_t {
    kIgnored,
    kConsumed,
    kConsumedAndEnded,  ///< The line was the report's last.
    kIgnoredAndEnded    ///< The line shows that the report was already over.
  };

  virtual ~ReportParser() = default;

  virtual LineResult parseLine(const LogLine& line) = 0;
  /// This is called once, even if the report was truncated. It passes what it found to the process.
  virtual void finish(ProcessLog& process) = 0;

  /// An interruptible report ends when another report begins.
  virtual bool isInterruptible() const { return false; }
  /// If several reports are open, one that recognises the line is offered it first.
  virtual bool recognises(const LogLine& /*line*/) const { return false; }
};

struct LogShape {
  /// A regular expression that occurs in every line that `begin` accepts. One pass searches for all
  /// markers before any prefix is removed, so a marker cannot use `^`, and should be mostly
  /// literal.
  std::string_view marker;
  /// Gives the process a sighting, a test or a report to open. Returning false leaves the line to
  /// the other shapes.
  bool (*begin)(std::string_view line, ProcessLog& process);
};

/// Returns the shapes in the order in which they are offered a line.
const std::vector<LogShape>& logShapes();

}  // namespace moonquake::reports
