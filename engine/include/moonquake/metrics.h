// What an engine counts, as plain values. docs/metrics.md says what each one means.
#pragma once

#include <moonquake/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>

namespace moonquake {

/// The upper bounds of the latency histogram's buckets, each inclusive.
inline constexpr auto kLatencyBoundsMicroseconds = std::to_array<std::int64_t>(
    {10, 25, 50, 100, 250, 500, 1'000, 2'500, 5'000, 10'000, 25'000, 50'000, 100'000, 250'000,
     500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000});

/// Totals run from the engine's start. The values are read one by one while it works, so they need
/// not be of the same instant. Later releases add fields.
struct EngineMetrics {
  /// Completed tasks.
  struct Traffic {
    std::uint64_t tasks = 0;
    std::uint64_t bytes = 0;
    /// From submission to the poll that found the task complete. The sum may wrap round.
    std::uint64_t latency_nanoseconds = 0;
    /// Tasks in each bucket, not cumulative. The last holds those above every bound.
    std::array<std::uint64_t, kLatencyBoundsMicroseconds.size() + 1> latency_buckets{};
  };

  struct PerTransport {
    Traffic reads;
    Traffic writes;
    std::uint64_t failovers = 0;  ///< Tasks that moved off it.
    std::uint64_t connects = 0;   ///< Attempts to set up a data connection.
  };

  /// The rails from one local NIC to all peers.
  struct PerNic {
    std::uint64_t rails_up = 0;    ///< Connected now.
    std::uint64_t rails_down = 0;  ///< Failed, and not yet past a probe.
    std::uint64_t faults = 0;      ///< Times that one went down.
    std::uint64_t failovers = 0;   ///< Times that another rail took over the work of one.
  };

  bool available = false;
  std::uint64_t submitted_tasks = 0;
  /// Every transport, and UNSPEC for empty tasks, which need none.
  std::map<TransportType, PerTransport> transports;
  std::map<FailureReason, std::uint64_t> failed_tasks;  ///< Every reason.
  std::map<int, PerNic> nics;                           ///< Those that have had a rail, by index.
  std::uint64_t rejected_messages = 0;

  // What it holds now.
  std::uint64_t pending_tasks = 0;
  std::uint64_t batches = 0;
  std::uint64_t segments = 0;
  std::uint64_t buffers = 0;
  std::uint64_t buffer_bytes = 0;
  std::uint64_t sessions = 0;  ///< As initiator and as target, like the next two.
  std::uint64_t tcp_streams = 0;
  std::uint64_t queue_pairs = 0;
};

/// Takes a snapshot, on any thread, and waits for nothing that the engine does. It may outlive its
/// engine, and then gives the final totals.
using MetricsReader = std::function<EngineMetrics()>;

}  // namespace moonquake
