// Where `--log` and `--trace` go. Each line is written at once, so that a crash loses none.
#pragma once

#include <optional>
#include <string>

#include "harness/process/checked_fd.h"
#include "harness/run/run.h"

namespace moonquake::cli {

class DebugSinks {
 public:
  /// Throws if the trace's file cannot be made.
  DebugSinks(std::optional<LogLevel> log, const std::optional<std::string>& trace_file);

  /// The timeline also goes to `on_event`, if that is set. The result refers to this object.
  harness::RunOptions runOptions(const harness::LineSink& on_event) const;
  /// Throws if a run, in this process or a child, could not write all of its trace.
  void checkTrace() const;

 private:
  harness::LineSink traceSink() const;

  std::optional<LogLevel> log_;
  harness::Descriptor terminal_;  ///< The command's standard error; a child's own is captured.
  std::optional<harness::Descriptor> trace_;
  harness::Descriptor trace_error_ = harness::Descriptor::memory(256);
};

}  // namespace moonquake::cli
