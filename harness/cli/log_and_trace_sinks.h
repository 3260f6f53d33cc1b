// The destinations of `--log` and `--trace`. Each line is written at once, so that a crash loses
// none.
#pragma once

#include <optional>
#include <string>

#include "harness/process/file_io.h"
#include "harness/run/run.h"

namespace moonquake::cli {

class LogAndTraceSinks {
 public:
  /// Throws if the trace file cannot be created.
  LogAndTraceSinks(std::optional<LogLevel> log_level, const std::optional<std::string>& trace_file);

  /// Adds sinks that send a run's log and trace here, so the result must not outlive this object.
  /// The timeline still goes to `on_event`, if that is set.
  harness::RunOptions runOptions(harness::RunOptions options) const;
  /// Throws if a run, in this process or in a child, could not write all of its trace.
  void checkTrace() const;

 private:
  harness::LineSink traceSink() const;

  std::optional<LogLevel> log_level_;
  /// A copy of the command's standard error, since a child's own is captured.
  FileDescriptor terminal_;
  std::optional<FileDescriptor> trace_;
  FileDescriptor trace_error_ = harness::makeMemoryFile(256);
};

}  // namespace moonquake::cli
