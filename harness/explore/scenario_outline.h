// A scenario while it is being drawn: its tree, and what each later part must fit.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/explore/generator.h"
#include "harness/explore/generator_random.h"

namespace moonquake::explore {

inline constexpr std::uint64_t kLargestBatch = 8;
inline constexpr int kLatenciesToOpen = 20;

/// A short stretch in which most of a run's traffic and faults come together. Drawn apart, a fault
/// seldom finds the state that another has left.
struct Storm {
  Duration start{};
  Duration length{};
  /// So many small tasks of both kinds, through so narrow a way, that every queue holds a mixture.
  bool crowded = false;
};

struct Sketch {
  Draft root;
  Duration duration{};  ///< In which traffic flows and faults begin.
  /// The run then goes on for this long, idle.
  Duration aftermath{};
  /// At its end all nodes but one leave, which must let go of them. If not, more faults never end.
  bool deserted = false;
  std::optional<Storm> storm;
  Duration latency = harness::NetworkSpec().latency;
  /// All paths but one stay broken to the end, and the flows must recover over that one.
  bool one_path = false;
  bool notifies = false;  ///< A fault waits for a notification.
  bool merges = false;    ///< An engine merges adjacent requests.
  bool store = false;
  bool gpus = false;
  bool rdma = true;
  bool tcp = true;
  std::vector<int> nics;                    ///< Of each node.
  std::vector<std::size_t> busy;            ///< The nodes that are in a flow, with repeats.
  std::uint64_t smallest_slice = 64 << 10;  ///< Or socket buffer.

  bool crowded() const { return storm && storm->crowded; }
  static std::string nameOf(std::size_t node) { return {static_cast<char>('a' + node)}; }
};

/// In this order.
void drawCluster(Dice dice, std::span<const Aim> aims, Sketch& sketch);
void drawFlows(Dice dice, Sketch& sketch);
void drawFaults(Dice dice, std::span<const Aim> aims, Sketch& sketch);

/// Of an aftermath: long enough for every timer of an idle engine to have run.
inline constexpr Duration kLongSilence = std::chrono::milliseconds(1300);
/// In a run with `one_path`: when that path comes back, and every other fault has ended.
inline constexpr Duration kPathReturns = std::chrono::milliseconds(800);

}  // namespace moonquake::explore
