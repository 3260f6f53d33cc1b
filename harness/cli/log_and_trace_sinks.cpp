#include "harness/cli/log_and_trace_sinks.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>

#include "harness/campaign/console.h"
#include "harness/process/trace_file.h"

namespace moonquake::cli {
namespace {

/// Returns whether a timeline line, "TIME NODE: WHAT", also appears in the engine's own log.
bool isEngineEvent(std::string_view line) {
  line.remove_prefix(std::min(line.size(), line.find(": ") + 2));
  const std::string_view word = line.substr(0, line.find_first_of(" :"));
  return std::ranges::any_of(eventTypes(),
                             [word](EventType type) { return toString(type) == word; });
}

}  // namespace

LogAndTraceSinks::LogAndTraceSinks(std::optional<LogLevel> log_level,
                                   const std::optional<std::string>& trace_file)
    : log_level_(log_level), terminal_(harness::checkFd(dup(STDERR_FILENO), "standard error")) {
  if (!trace_file) return;
  // A flow's `trace` key names an input file, which a user may pass to `--trace` by mistake.
  trace_ =
      harness::createTraceFile(*trace_file, "to replay requests, give a flow the key \"trace\"");
}

harness::RunOptions LogAndTraceSinks::runOptions(harness::RunOptions options) const {
  if (log_level_) {
    options.log_level = log_level_;
    options.on_log = [this](std::string_view line) {
      harness::writeAll(terminal_, campaign::printable(line) + "\n");
    };
    options.on_event = [on_event = options.on_event,
                        on_log = options.on_log](std::string_view line) {
      if (on_event) on_event(line);
      if (!isEngineEvent(line)) on_log(line);
    };
  }
  if (trace_) {
    options.on_trace = traceSink();
    options.trace_fd = trace_->fd();
  }
  return options;
}

harness::LineSink LogAndTraceSinks::traceSink() const {
  return [this, write_failed = false](std::string_view line) mutable {
    if (write_failed || harness::writeAll(*trace_, std::string(line) + "\n")) return;
    write_failed = true;
    harness::writeAll(trace_error_, std::strerror(errno));
  };
}

void LogAndTraceSinks::checkTrace() const {
  if (const std::string error = harness::readWritten(trace_error_); !error.empty()) {
    throw std::runtime_error("the trace is cut short: " + error);
  }
}

}  // namespace moonquake::cli
