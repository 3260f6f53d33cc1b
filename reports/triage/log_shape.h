// What a log shape is written against. To add one, put a file in shapes/ and a line in its table.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "reports/triage/sighting.h"

namespace moonquake::reports {

class Process;

struct Line {
  std::string_view text;  ///< Clean and not blank, less the prefixes that are known.
  bool cued = false;      ///< It has the cue of some shape.
};

/// A report of several lines, while it is being read. Other lines may come between its own.
class Report {
 public:
  enum class Step : std::uint8_t {
    kNotMine,
    kMine,
    kLast,  ///< Mine, and the report is over.
    kPast   ///< Not mine, and the report is over.
  };

  virtual ~Report() = default;

  virtual Step take(const Line& line) = 0;
  /// Called once, also if the report was cut short. Gives the process what was found.
  virtual void finish(Process& process) = 0;

  /// A brief report is over when another begins.
  virtual bool brief() const { return false; }
  /// Settles which of several open reports is asked first.
  virtual bool recognises(const Line& /*line*/) const { return false; }
};

struct Shape {
  /// Occurs in every line that `begin` wants. One pass looks for all cues before any prefix is
  /// removed, so it cannot use `^`, and should be mostly literal.
  std::string_view cue;
  /// Tells the process of a sighting, a test or a report to open. False leaves the line to others.
  bool (*begin)(std::string_view line, Process& process);
};

/// In the order in which they are asked.
const std::vector<Shape>& shapes();

}  // namespace moonquake::reports
