#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {
namespace {

std::vector<NodePair> readPairs(const Section& section, const NodeTable& nodes, Errors& errors) {
  const std::vector<NodeIndex> sources = nodes.resolve(section.item("from"), "from", errors);
  const std::vector<NodeIndex> targets = nodes.resolve(section.item("to"), "to", errors);
  if (sources.size() == 1 && sources == targets) return {{sources[0], sources[0]}};
  std::vector<NodePair> pairs;
  for (const NodeIndex from : sources) {
    for (const NodeIndex to : targets) {
      if (from != to) pairs.push_back({from, to});
    }
  }
  return pairs;
}

FlowOp opOf(std::string_view word) {
  if (word == "read") return FlowOp::kRead;
  return word == "mixed" ? FlowOp::kMixed : FlowOp::kWrite;
}

Priority priorityOf(std::string_view word) {
  if (word == "high") return PRIO_HIGH;
  return word == "low" ? PRIO_LOW : PRIO_MEDIUM;
}

TransportType readHint(const Section& section, const Scenario& scenario) {
  if (!section.values().has("hint")) return UNSPEC;
  const TransportType hint = parseTransportType(section.values().word("hint")).value_or(UNSPEC);
  if (std::ranges::count(scenario.transports, hint) == 0) {
    section.refuse("hint",
                   fmt::format("{} is not among the scenario's transports", toString(hint)));
  }
  return hint;
}

void readTarget(const Section& section, const Scenario& scenario, Flow& flow) {
  flow.to_file = section.values().word("target") == "file";
  if (!flow.to_file) return;
  if (flow.on_gpu) section.refuse("memory", "a file is read and written from host memory");
  if (flow.by_name) section.refuse("by_name", "a scenario reaches its files through handles");
  if (flow.notify) section.refuse("notify", "a file takes no notifications");
  if (std::ranges::count(scenario.transports, IOURING) == 0) {
    section.refuse("target", "a file is reached by io_uring; add that to \"transports\"");
  }
}

/// A node's slots are one registration, or one file.
void checkTargets(const std::vector<Flow>& flows, const NodeTable& nodes, Errors& errors) {
  std::map<NodeIndex, bool> in_file;
  for (const Flow& flow : flows) {
    for (const NodePair& pair : flow.pairs) {
      if (in_file.try_emplace(pair.to, flow.to_file).first->second == flow.to_file) continue;
      errors.add(flow.position, fmt::format("the flows to {} must all have the same \"target\"",
                                            text::quote(nodes.nodes()[pair.to].name)));
      return;
    }
  }
}

Flow readFlow(const Item& item, const Scenario& scenario, const NodeTable& nodes,
              TraceReader& traces, Errors& errors) {
  const Section section(item, "a flow", flowKeys(), errors);
  const Values& values = section.values();
  const std::string packed(values.has("packed") ? values.word("packed") : "");
  Flow flow{.pairs = readPairs(section, nodes, errors),
            .op = opOf(values.word("op")),
            .size = values.count("size"),
            .batch = values.count("batch"),
            .inflight = values.count("inflight"),
            .interval = values.duration("rate"),
            .timeout = section.duration("timeout"),
            .notify = values.flag("notify"),
            .on_gpu = values.word("memory") == "cuda",
            .unaligned = values.flag("unaligned"),
            .packs_local = packed == "local" || packed == "both",
            .packs_remote = packed == "remote" || packed == "both",
            .shares_slots = values.flag("share_slots"),
            .priority = priorityOf(values.word("priority")),
            .hint = readHint(section, scenario),
            .start = values.duration("start"),
            .stop = section.duration("stop"),
            .identity = section.canonical(),
            .position = item.position,
            .by_name = values.flag("by_name")};
  if (flow.interval->high == Duration::zero()) flow.interval.reset();
  readTarget(section, scenario, flow);

  if (flow.stop && flow.stop->high <= flow.start.low) {
    section.refuse("stop",
                   "the flow stops before it has started; both count from the start of traffic");
  }
  traces.read(section, flow);
  return flow;
}

/// What is left of the limits that all flows share.
struct Budget {
  std::uint64_t pairs = limits::kPairs;
  std::uint64_t bytes = limits::kBufferBytes;

  /// Gives the limit that `flow` exceeds, or "".
  std::string spend(const Flow& flow) {
    if (flow.pairs.empty()) return "";
    if (flow.pairs.size() > pairs) {
      return fmt::format("the flows have more than the limit of {} pairs of nodes", limits::kPairs);
    }
    const std::uint64_t each = flow.size.high * flow.batch.high * flow.inflight.high;
    if (each > bytes / flow.pairs.size()) {
      return fmt::format(
          "the flows' buffers (pairs x inflight x batch x size) are more than the limit of {}",
          text::formatSize(limits::kBufferBytes));
    }
    pairs -= flow.pairs.size();
    bytes -= each * flow.pairs.size();
    return "";
  }
};
static_assert(limits::kTaskBytes <= UINT64_MAX / limits::kBatch / limits::kInflight);

}  // namespace

std::vector<Flow> readFlows(const Item& item, const Scenario& scenario, const NodeTable& nodes,
                            Errors& errors) {
  if (item.asList().size() > limits::kFlows) {
    errors.add(item.position, fmt::format("more than the limit of {} flows", limits::kFlows));
    return {};
  }
  std::vector<Flow> flows;
  Identities identities;
  Budget budget;
  TraceReader traces(scenario.file);
  for (const Item& entry : item.asList()) {
    Flow& flow = flows.emplace_back(readFlow(entry, scenario, nodes, traces, errors));
    flow.identity = identities.unique(flow.identity);
    if (std::string excess = budget.spend(flow); !excess.empty()) {
      errors.add(entry.position, std::move(excess));
      break;
    }
  }
  checkTargets(flows, nodes, errors);
  return flows;
}

Duration timeToReplay(std::span<const Flow> flows) {
  Duration longest{};
  for (const Flow& flow : flows) {
    for (const std::vector<TracedTask>& tasks : flow.replay) {
      if (tasks.empty()) continue;
      const Duration end = flow.start.high + tasks.back().at;
      longest = std::max(longest, flow.stop ? std::min(end, flow.stop->high) : end);
    }
  }
  return longest;
}

void readFlowExpects(const Item& item, Scenario& scenario, Errors& errors) {
  for (std::size_t i = 0; i < scenario.flows.size(); ++i) {
    if (const Item* expect = item.asList()[i].find("expect")) {
      scenario.flows[i].expect = readExpect(*expect, scenario, errors);
    }
  }
}

}  // namespace moonquake::harness
