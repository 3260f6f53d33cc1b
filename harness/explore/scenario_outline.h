// A scenario that is being generated: its YAML tree, and the earlier choices that later parts must
// fit.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/util/random.h"
#include "harness/explore/generator.h"

namespace moonquake::explore {

inline constexpr std::uint64_t kMaxBatchSize = 8;
/// A timeout shorter than this many network latencies may not allow a segment to be opened.
inline constexpr int kLatenciesToOpen = 20;

/// A short period in which most of a run's traffic and faults are concentrated. If their times were
/// drawn independently, one fault would seldom meet the state that another has left.
struct FaultBurst {
  Duration start{};
  Duration length{};
  /// Many small reads and writes share a small socket buffer, so that every queue holds a mix of
  /// both.
  bool congested = false;
};

struct ScenarioOutline {
  const ScenarioSpace& space;
  YamlTree root{};
  std::string_view hardware{};  ///< The name of the hardware, before any overrides.
  Duration duration{};          ///< The time in which traffic flows and faults begin.
  /// After `duration`, the run continues for this long without traffic.
  Duration idle_tail{};
  /// During the idle tail all nodes but one exit, and that one must release their resources. If
  /// this is false, more of the faults last to the end of the run instead.
  bool peers_exit = false;
  std::optional<FaultBurst> burst;
  Duration latency = harness::NetworkSpec().latency;
  /// All paths but one stay broken until the end, and the flows must recover over that one.
  bool one_path = false;
  /// With `one_path`: no deadline is long enough for a task to wait while that path is found.
  bool short_deadlines = false;
  /// Threads are delayed for long, and every node has extra callers.
  bool long_delays = false;
  bool notifies = false;  ///< A fault is triggered by a notification.
  bool merges = false;    ///< An engine merges adjacent requests.
  /// A queue may be full. If that refuses the batch of one of `threads`, the run is over.
  bool small_queue = false;
  bool store = false;
  bool gpus = false;
  bool rdma = true;
  bool tcp = true;
  bool shm = false;
  std::vector<int> nics;              ///< The number of NICs on each node.
  std::vector<int> nic_on_rail_zero;  ///< Its index on each node.
  /// The nodes that are in a flow. A node is repeated to make it a more likely target of faults.
  std::vector<std::size_t> nodes_in_flows;
  std::uint64_t smallest_slice = 64 << 10;  ///< Or the socket buffer size, if that was set.

  const harness::EngineCapabilities& engine() const { return space.engine; }
  bool congested() const { return burst && burst->congested; }
  /// Whether a node may start, or register its memory, after the others. Its peers then back off
  /// for longer than a short lockstep run lasts.
  bool mayStartLate() const {
    return !one_path && (!space.lockstep || (!burst && duration >= std::chrono::milliseconds(100)));
  }
  bool mayLoseRdma() const { return tcp && !one_path && engine().has_failover; }
  bool railOnly() const { return hardware == "roce-rails"; }
  static std::string nameOf(std::size_t node) { return {static_cast<char>('a' + node)}; }
};

/// Call these four in this order.
void generateCluster(Random random, std::span<const PlannedFault> planned_faults,
                     ScenarioOutline& outline);
void generateHardware(Random random, ScenarioOutline& outline);
void generateFlows(Random random, ScenarioOutline& outline);
void generateFaults(Random random, std::span<const PlannedFault> planned_faults,
                    ScenarioOutline& outline);

/// Puts the NICs of the outline's last node on their rails.
void generateRails(Random& random, ScenarioOutline& outline, YamlTree& node);

/// This is long enough for every timer of an idle engine to have fired.
inline constexpr Duration kIdleTail = std::chrono::milliseconds(1300);
/// In a run with `one_path`, the time at which that path is restored. Every other fault has ended
/// by then.
inline constexpr Duration kPathRestoreTime = std::chrono::milliseconds(800);

}  // namespace moonquake::explore
