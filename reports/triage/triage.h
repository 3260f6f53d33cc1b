// Finds the failures in a job's results and logs. docs/reference/triage.md describes it.
#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "reports/triage/failure.h"

namespace moonquake::reports {

/// Thrown for bad input. Its message, for the user, names the file and the cause.
class TriageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Reads a job's inputs and reduces them to root causes. An object belongs to one thread.
class Triage {
 public:
  Triage();
  ~Triage();

  /// Reads a file with one regular expression on each line, for more frames that are not the
  /// program's own. Call it before reading any input.
  void ignoreFrames(const std::string& path);

  /// Reads a file, a folder, or "-" for standard input. The format is detected from the content.
  void read(const std::string& path);
  void read(const std::string& name, std::string_view content);

  /// Call this once, after all inputs are read. With `job_failed`, the result has at least one
  /// failure.
  TriageFindings finish(bool job_failed = false);
  /// Like `finish`, but returns only the contents of results.json files, split by the leg that each
  /// run names.
  std::map<std::string, TriageFindings> finishLegs();
  /// Returns the caveats of all inputs. With `all_shards`, a shard that `moonquake report` would
  /// list as missing is a gap.
  TriageCaveats caveats(bool all_shards) const;
  /// Returns the compressed files that were found in folders and not read.
  const std::vector<std::string>& skippedFiles() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace moonquake::reports
