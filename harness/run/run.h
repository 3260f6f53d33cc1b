// One run of one scenario, and the simulator's way to make one. docs/checkers.md describes its
// phases and how it is judged.
#pragma once

#include "harness/scenario/scenario.h"
#include "reports/results/results.h"

#include <moonquake/env.h>
#include <moonquake/transport.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

namespace moonquake::harness {

class History;
class Witness;

/// Takes one line, which starts with the virtual time and has no newline.
using LineSink = std::function<void(std::string_view line)>;

/// The sinks and the log level change nothing in the run, nor its `trace_hash`.
struct RunOptions {
  /// The timeline, as it happens: phases, faults and the engines' events but those of every task.
  LineSink on_event{};
  /// The engines' logs.
  LineSink on_log{};
  /// Replaces the scenario's `log_level`.
  std::optional<LogLevel> log_level{};
  /// Everything that feeds `trace_hash`.
  LineSink on_trace{};

  /// A run that exceeds one of these stops there, and is inconclusive unless it has failed.
  std::uint64_t max_events = 500'000'000;
  std::uint64_t max_bytes = std::uint64_t{1} << 40;         ///< Submitted, over the whole run.
  std::uint64_t max_memory_bytes = std::uint64_t{4} << 30;  ///< Of slots in use.

  /// Makes one more witness of the run.
  std::function<std::unique_ptr<Witness>(const History&)> make_witness{};
  /// Wraps each built-in transport, beneath the faults. Tests plant bugs with it.
  std::function<std::shared_ptr<Transport>(std::shared_ptr<Transport>)> wrap_transport{};
};

/// Fills in `verdict`, `reason`, `trace_hash`, `violations`, `events`, `stats`, `faults`,
/// `timeline` and `simulated_seconds`. It runs on the caller's thread, keeps no state and prints
/// nothing.
reports::Run runSim(const Scenario& scenario, std::uint64_t seed, const RunOptions& options = {});

/// Sets the verdict from the run's `violations` and those that the scenario demands. If they do not
/// make it fail, a run with a `reason` is inconclusive. It may be called again after adding one.
void judge(const Scenario& scenario, reports::Run& run);

/// Why `runSim` would skip it, or "".
std::string whyNotInSim(const Scenario& scenario);

}  // namespace moonquake::harness
