// Runs one scenario with one seed in the simulator. docs/reference/promises.md describes a run's
// phases and how its verdict is reached.
#pragma once

#include "harness/scenario/scenario.h"
#include "reports/results/results.h"

#include <moonquake/env.h>
#include <moonquake/transport.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

namespace moonquake::harness {

class RunHistory;
class RunObserver;

/// Receives one line, which starts with the virtual time and has no newline.
using LineSink = std::function<void(std::string_view line)>;

/// The sinks and the log level affect neither the run nor its `trace_hash`.
struct RunOptions {
  /// Receives the timeline as it happens: phases, faults and engine events, except per-task events.
  LineSink on_event{};
  /// Receives the engines' logs.
  LineSink on_log{};
  /// Replaces the scenario's `log_level`.
  std::optional<LogLevel> log_level{};
  /// Receives every line that feeds `trace_hash`.
  LineSink on_trace{};
  /// The descriptor that `on_trace` writes to, if any. In lockstep the lines of system calls go
  /// straight there, from the process that makes each.
  int trace_fd = -1;
  /// If set, it holds the number of events that the run has executed, for a watchdog to read.
  std::atomic<std::uint64_t>* events_executed = nullptr;

  /// A run that exceeds one of these stops there, and is inconclusive unless it has failed.
  std::uint64_t max_events = 500'000'000;
  std::uint64_t max_bytes = std::uint64_t{1} << 40;  ///< The bytes submitted over the whole run.
  std::uint64_t max_memory_bytes = std::uint64_t{4} << 30;  ///< The memory of the slots in use.
  Duration max_recovery_time = Duration::max();             ///< The length of the Recovery phase.

  /// Creates an additional observer of the run.
  std::function<std::unique_ptr<RunObserver>(const RunHistory&)> make_observer{};
  /// Wraps each built-in transport, below the fault proxy. Tests use it to plant bugs.
  std::function<std::shared_ptr<Transport>(std::shared_ptr<Transport>)> wrap_transport{};
};

/// Fills in `verdict`, `reason`, `trace_hash`, `violations`, `events`, `stats`, `faults`,
/// `timeline` and `simulated_seconds`. It runs on the caller's thread, keeps no state and prints
/// nothing.
reports::RunResult runSim(const Scenario& scenario, std::uint64_t seed,
                          const RunOptions& options = {});

/// Returns whether the scenario demands the violation, or a profile never made that promise.
bool isExpected(const Scenario& scenario, const reports::Violation& violation);

/// Sets the verdict by comparing the run's `violations` with those that the scenario expects. A run
/// that does not fail and has a `reason` is inconclusive. It may be called again after a violation
/// is added.
void assignVerdict(const Scenario& scenario, reports::RunResult& run);

/// Returns why `runSim` would skip the scenario, or "" if it would not.
std::string whyNotInSim(const Scenario& scenario);

}  // namespace moonquake::harness
