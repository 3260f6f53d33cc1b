// The workload. It is small, since many short runs find more than a few long ones.
#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "harness/explore/scenario_outline.h"

namespace moonquake::explore {
namespace {

using namespace std::chrono_literals;
using harness::CountRange;

// For each flow.
constexpr std::uint64_t kMostFlowBytes = 8 << 20;
constexpr std::uint64_t kMostFlowSlices = 1500;
constexpr std::uint64_t kMostTicks = 60;

std::string rangeText(CountRange range) {
  return range.low == range.high ? std::to_string(range.low)
                                 : fmt::format("{}..{}", range.low, range.high);
}

/// Returns the number of pairs.
std::uint64_t drawEnds(Dice& dice, Sketch& sketch, Draft& flow) {
  const std::size_t nodes = sketch.nics.size();
  Draft everyone = listOf({});
  for (std::size_t i = 0; i < nodes; ++i) everyone.children.push_back(textOf(Sketch::nameOf(i)));
  const std::size_t from = dice.below(nodes);
  const bool to_itself = !sketch.one_path && dice.percent(4);
  const std::size_t to = to_itself ? from : (from + 1 + dice.below(nodes - 1)) % nodes;
  sketch.busy.insert(sketch.busy.end(), {from, from, to});
  const bool all_send = dice.percent(25);
  const bool all_receive = dice.percent(30);
  put(flow, "from", all_send ? everyone : everyone.children[from]);
  put(flow, "to", all_receive ? everyone : everyone.children[to]);
  if (dice.percent(35)) put(flow, "by_name", "true");
  if (all_send && dice.percent(60)) put(flow, "share_slots", "true");
  if (all_send && all_receive) return nodes * (nodes - 1);
  return all_send || all_receive ? nodes - 1 : 1;
}

CountRange drawSize(Dice& dice, std::uint64_t slice) {
  return dice.oneOf<CountRange>({{1, 9},
                                 {1, 5000},
                                 {1, 5000},
                                 4096,
                                 {slice - 1, slice + 1},
                                 {1, 3 * slice},
                                 {4 * slice, 5 * slice},
                                 {1, 20 * slice}});
}

/// Spreads the ticks over the whole run, or packs them so that tasks queue up behind each other.
void drawPace(Dice& dice, const Sketch& sketch, std::uint64_t ticks, Draft& flow) {
  Duration start{};
  Duration span = sketch.duration;
  if (sketch.storm && dice.percent(sketch.crowded() ? 100 : 75)) {
    // It starts early enough to have its connections by then.
    start = sketch.storm->start - std::min(sketch.storm->start, sketch.storm->length / 2);
    span = sketch.storm->start + sketch.storm->length - start;
  } else if (!sketch.one_path && dice.percent(sketch.root.find("workload") != nullptr ? 40 : 10)) {
    start = sketch.duration / 10 * dice.below(9);
    span = std::min<Duration>(dice.oneOf({100us, 1000us, 5000us}), sketch.duration - start);
  }
  if (start > 0s) put(flow, "start", text::formatDuration(start));
  if (span < sketch.duration + sketch.aftermath) {
    put(flow, "stop", text::formatDuration(start + span));
  }
  const std::uint64_t rate = std::max<std::uint64_t>(ticks * Duration(1s) / span, 3);
  put(flow, "rate",
      dice.percent(50) ? fmt::format("{}/s", rate)
                       : fmt::format("{}/s..{}/s", rate - rate / 3, 3 * rate));
}

Draft drawCrowd(Dice& dice, Sketch& sketch) {
  Draft flow;
  const std::uint64_t pairs = drawEnds(dice, sketch, flow);
  put(flow, "op", "mixed");
  put(flow, "size", dice.word({"8..16", "1..100", "1..400"}));
  put(flow, "batch", rangeText({kLargestBatch / 2, kLargestBatch}));
  put(flow, "inflight", "8");
  drawPace(dice, sketch, std::max<std::uint64_t>(kMostTicks / pairs, 10), flow);
  if (sketch.notifies || dice.percent(20)) put(flow, "notify", "true");
  if (sketch.rdma && sketch.tcp && dice.percent(70)) put(flow, "hint", "tcp");
  return flow;
}

Draft drawFlow(Dice& dice, Sketch& sketch) {
  Draft flow;
  const std::uint64_t pairs = drawEnds(dice, sketch, flow);
  if (dice.percent(60)) put(flow, "op", dice.word({"read", "mixed", "mixed"}));
  CountRange size = drawSize(dice, sketch.smallest_slice);
  if (dice.percent(sketch.merges ? 70 : 5)) {
    put(flow, "packed", dice.word({"both", "both", "local", "remote"}));
    size.low = std::max(size.low, size.high - dice.below(2));
  }
  put(flow, "size", rangeText(size));
  const std::uint64_t most = std::clamp<std::uint64_t>((1 << 20) / size.high, 1, kLargestBatch);
  const CountRange batch =
      dice.oneOf<CountRange>({1, 1, {1, std::min<std::uint64_t>(3, most)}, {1, most}, most});
  if (batch.high > 1) put(flow, "batch", rangeText(batch));
  if (dice.percent(50)) put(flow, "inflight", dice.word({"1", "2", "8"}));

  const std::uint64_t tasks = pairs * batch.high;
  const std::uint64_t affordable =
      std::min(kMostFlowBytes / (tasks * size.high),
               kMostFlowSlices / (tasks * (size.high / sketch.smallest_slice + 1)));
  drawPace(dice, sketch, std::clamp<std::uint64_t>(affordable, 4, kMostTicks), flow);
  if (!sketch.one_path && dice.percent(20)) {
    const auto longest = dice.oneOf<Duration>({100us, 2ms, 50ms, 1s, 20s});
    put(flow, "timeout", "1us.." + text::formatDuration(longest));
  }
  if (sketch.notifies || dice.percent(35)) put(flow, "notify", "true");
  if (dice.percent(40)) put(flow, "unaligned", "true");
  if (sketch.gpus && dice.percent(70)) put(flow, "memory", "cuda");
  if (dice.percent(20)) put(flow, "priority", dice.word({"high", "low"}));
  if (sketch.rdma && sketch.tcp && dice.percent(25)) {
    put(flow, "hint", dice.word({"rdma", "tcp", "tcp", "tcp"}));
  }
  return flow;
}

}  // namespace

void drawFlows(Dice dice, Sketch& sketch) {
  if (sketch.crowded()) append(sketch.root, "workload", drawCrowd(dice, sketch));
  for (int left = dice.oneOf({1, 1, 2, 2, 3}) - (sketch.crowded() ? 1 : 0); left > 0; --left) {
    append(sketch.root, "workload", drawFlow(dice, sketch));
  }
}

}  // namespace moonquake::explore
