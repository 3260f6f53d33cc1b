// Generates a scenario's workload. It is kept small, since many short runs find more bugs than a
// few long ones.
#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "harness/explore/scenario_outline.h"

namespace moonquake::explore {
namespace {

using namespace std::chrono_literals;
using harness::CountRange;

struct FlowBudget {
  std::uint64_t bytes = 0;
  std::uint64_t slices = 0;
  std::uint64_t ticks = 0;
};

FlowBudget flowBudget(const ScenarioOutline& outline) {
  // The extra callers make most of the calls.
  if (outline.long_delays) return {.bytes = 256 << 10, .slices = 60, .ticks = 15};
  return outline.space.lockstep ? FlowBudget{.bytes = 1 << 20, .slices = 150, .ticks = 30}
                                : FlowBudget{.bytes = 8 << 20, .slices = 1500, .ticks = 60};
}

/// Returns whether the flow has notifications.
bool drawNotify(Random& random, const ScenarioOutline& outline, std::uint64_t percent) {
  if (!outline.engine().has_notifications) return false;
  return outline.notifies || random.percent(outline.space.lockstep ? 55 : percent);
}

std::string rangeText(CountRange range) {
  return range.low == range.high ? std::to_string(range.low)
                                 : fmt::format("{}..{}", range.low, range.high);
}

/// Chooses the flow's sources and targets, and returns the number of pairs.
std::uint64_t generatePairs(Random& random, ScenarioOutline& outline, YamlTree& flow) {
  const std::size_t nodes = outline.nics.size();
  YamlTree all_nodes = listOf({});
  for (std::size_t i = 0; i < nodes; ++i)
    all_nodes.children.push_back(textOf(ScenarioOutline::nameOf(i)));
  const std::size_t from = random.below(nodes);
  const bool to_itself = !outline.one_path && random.percent(4);
  const std::size_t to = to_itself ? from : (from + 1 + random.below(nodes - 1)) % nodes;
  outline.nodes_in_flows.insert(outline.nodes_in_flows.end(), {from, from, to});
  const bool all_send = random.percent(outline.short_deadlines ? 60 : 25);
  const bool all_receive = random.percent(30);
  put(flow, "from", all_send ? all_nodes : all_nodes.children[from]);
  put(flow, "to", all_receive ? all_nodes : all_nodes.children[to]);
  if (outline.engine().has_named_segments && random.percent(35)) put(flow, "by_name", "true");
  if (all_send && random.percent(60)) put(flow, "share_slots", "true");
  if (all_send && all_receive) return nodes * (nodes - 1);
  return all_send || all_receive ? nodes - 1 : 1;
}

CountRange drawSize(Random& random, std::uint64_t slice) {
  return random.oneOf<CountRange>({{1, 9},
                                   {1, 5000},
                                   {1, 5000},
                                   4096,
                                   {slice - 1, slice + 1},
                                   {1, 3 * slice},
                                   {4 * slice, 5 * slice},
                                   {1, 20 * slice}});
}

/// Spreads the ticks over the whole run, or packs them so that tasks queue up behind each other.
void generateRate(Random& random, const ScenarioOutline& outline, std::uint64_t ticks,
                  YamlTree& flow) {
  const bool is_first = outline.root.find("workload") == nullptr;
  Duration start{};
  Duration span = outline.duration;
  if (outline.burst &&
      random.percent(outline.congested() || (outline.space.lockstep && is_first) ? 100 : 75)) {
    // The flow starts early enough to have its connections up when the burst begins.
    start = outline.burst->start - std::min(outline.burst->start, outline.burst->length / 2);
    span = outline.burst->start + outline.burst->length - start;
  } else if (!outline.one_path && !(outline.space.lockstep && is_first) &&
             random.percent(is_first ? 10 : 40)) {
    start = outline.duration / 10 * random.below(9);
    span = std::min<Duration>(random.oneOf({100us, 1000us, 5000us}), outline.duration - start);
  }
  if (start > 0s) put(flow, "start", text::formatDuration(start));
  if (span < outline.duration + outline.idle_tail) {
    put(flow, "stop", text::formatDuration(start + span));
  }
  const std::uint64_t rate = std::max<std::uint64_t>(ticks * Duration(1s) / span, 3);
  put(flow, "rate",
      random.percent(50) ? fmt::format("{}/s", rate)
                         : fmt::format("{}/s..{}/s", rate - rate / 3, 3 * rate));
}

YamlTree generateCongestedFlow(Random& random, ScenarioOutline& outline) {
  YamlTree flow;
  const std::uint64_t pairs = generatePairs(random, outline, flow);
  put(flow, "op", "mixed");
  put(flow, "size", random.pickWord({"8..16", "1..100", "1..400"}));
  put(flow, "batch", rangeText({kMaxBatchSize / 2, kMaxBatchSize}));
  put(flow, "inflight", "8");
  generateRate(random, outline, std::max<std::uint64_t>(flowBudget(outline).ticks / pairs, 10),
               flow);
  if (drawNotify(random, outline, 20)) put(flow, "notify", "true");
  if (outline.engine().has_transport_hint && outline.rdma && outline.tcp && random.percent(70))
    put(flow, "hint", "tcp");
  return flow;
}

YamlTree generateFlow(Random& random, ScenarioOutline& outline) {
  YamlTree flow;
  const std::uint64_t pairs = generatePairs(random, outline, flow);
  if (random.percent(60)) put(flow, "op", random.pickWord({"read", "mixed", "mixed"}));
  // A light load lets even the shortest deadline be met.
  const bool light = outline.short_deadlines && random.percent(80);
  std::uint64_t slice = light ? 128 : outline.smallest_slice;
  // Filling and checking large buffers would take most of a lockstep run's time.
  if (outline.space.lockstep && random.percent(75)) slice = std::min<std::uint64_t>(slice, 1024);
  CountRange size = drawSize(random, slice);
  if (random.percent(outline.merges ? 70 : 5)) {
    put(flow, "packed", random.pickWord({"both", "both", "local", "remote"}));
    size.low = std::max(size.low, size.high - random.below(2));
  }
  put(flow, "size", rangeText(size));
  const std::uint64_t max_batch =
      std::clamp<std::uint64_t>((1 << 20) / size.high, 1, kMaxBatchSize);
  const CountRange batch = random.oneOf<CountRange>(
      {1, 1, {1, std::min<std::uint64_t>(3, max_batch)}, {1, max_batch}, max_batch});
  if (batch.high > 1) put(flow, "batch", rangeText(batch));
  if (random.percent(50)) put(flow, "inflight", random.pickWord({"1", "2", "8"}));

  const std::uint64_t tasks = pairs * batch.high;
  const FlowBudget budget = flowBudget(outline);
  const std::uint64_t affordable =
      std::min(budget.bytes / (tasks * size.high),
               budget.slices / (tasks * (size.high / outline.smallest_slice + 1)));
  generateRate(random, outline, std::clamp<std::uint64_t>(affordable, 4, budget.ticks), flow);
  if (outline.short_deadlines) {
    put(flow, "timeout", random.pickWord({"2ms", "5ms", "10ms", "30ms", "100ms", "1us..50ms"}));
  } else if (!outline.one_path && outline.engine().has_request_timeout && random.percent(20)) {
    const auto longest = random.oneOf<Duration>({100us, 2ms, 50ms, 1s, 20s});
    put(flow, "timeout", "1us.." + text::formatDuration(longest));
  }
  if (drawNotify(random, outline, 35)) put(flow, "notify", "true");
  if (random.percent(40)) put(flow, "unaligned", "true");
  if (outline.gpus && random.percent(70)) put(flow, "memory", "cuda");
  if (outline.engine().has_request_priority && random.percent(20))
    put(flow, "priority", random.pickWord({"high", "low"}));
  if (!outline.engine().has_transport_hint) return flow;
  if (outline.shm) {
    if (random.percent(35)) put(flow, "target", "heap");
    if (random.percent(25)) put(flow, "hint", outline.rdma ? "rdma" : "tcp");
  } else if (outline.rdma && outline.tcp && random.percent(25)) {
    put(flow, "hint", random.pickWord({"rdma", "tcp", "tcp", "tcp"}));
  }
  return flow;
}

}  // namespace

void generateFlows(Random random, ScenarioOutline& outline) {
  if (outline.congested()) append(outline.root, "workload", generateCongestedFlow(random, outline));
  for (int left = random.oneOf({1, 1, 2, 2, 3}) - (outline.congested() ? 1 : 0); left > 0; --left) {
    append(outline.root, "workload", generateFlow(random, outline));
  }
}

}  // namespace moonquake::explore
