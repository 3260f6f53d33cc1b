// Reads a scenario's flows. For a flow with a `trace`, it reads the request trace and distributes
// its blocks over the flow's pairs.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/text_file.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/request_trace.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {
namespace {

constexpr std::uint64_t kBlocksInBatch = 64;

/// A flow's random stream is derived from its identity, which therefore must not depend on the
/// folder of its trace.
void stripTraceFolder(const std::string& path, std::string& identity) {
  constexpr std::string_view kKey = "trace: ";
  if (const std::size_t at = identity.find(std::string(kKey) + path); at != std::string::npos) {
    identity.erase(at + kKey.size(), path.find_last_of('/') + 1);
  }
}

/// Assigns the requests to the initiators round robin. Each initiator spreads the blocks over its
/// targets by block id.
void distributeBlocks(const std::vector<TracedKvBlock>& blocks, const SectionReader& section,
                      Flow& flow) {
  std::vector<std::size_t> first_pairs;
  for (std::size_t i = 0; i < flow.pairs.size(); ++i) {
    if (i == 0 || flow.pairs[i].from != flow.pairs[i - 1].from) first_pairs.push_back(i);
  }
  const std::size_t initiators = first_pairs.size();
  first_pairs.push_back(flow.pairs.size());

  const auto speedup = static_cast<Duration::rep>(*section.number("speedup"));
  const std::uint64_t token_bytes = *section.number("bytes_per_token");
  flow.replay.resize(flow.pairs.size());
  flow.size = {1, token_bytes * kTokensInBlock};
  for (const TracedKvBlock& block : blocks) {
    const std::size_t first = first_pairs[block.request % initiators];
    const std::size_t targets = first_pairs[block.request % initiators + 1] - first;
    flow.replay[first + block.id_index % targets].push_back(
        {block.at / speedup, block.request, static_cast<std::uint32_t>(block.tokens * token_bytes),
         block.cached ? Request::READ : Request::WRITE});
  }
}

}  // namespace

void RequestTraceReader::read(const SectionReader& section, Flow& flow) {
  if (!section.values().has("trace")) {
    for (const std::string_view key : {"bytes_per_token", "speedup"}) {
      if (section.given(key)) section.reject(key, "it does nothing without \"trace\"");
    }
    return;
  }
  for (const std::string_view key : {"op", "size", "rate"}) {
    if (section.given(key)) section.reject(key, "with \"trace\", the trace decides this");
  }
  flow.op = FlowOp::kMixed;
  flow.interval.reset();
  if (!section.given("batch")) flow.batch = kBlocksInBatch;
  stripTraceFolder(section.values().word("trace"), flow.identity);

  const std::string path = resolvePath(section.item("trace"), scenario_file_);
  std::vector<TracedKvBlock> blocks;
  if (const Status status = load(path, blocks); !status.ok()) {
    return section.reject("trace", fmt::format("{}: {}", path, status.message()));
  }
  if (!flow.pairs.empty()) distributeBlocks(blocks, section, flow);
}

Status RequestTraceReader::load(const std::string& path, std::vector<TracedKvBlock>& blocks) {
  std::string rows;
  if (Status status = text::readTextFile(path, bytes_left_, rows); !status.ok()) return status;
  bytes_left_ -= std::min(rows.size(), bytes_left_);
  return parseTrace(rows, blocks);
}

namespace {

std::vector<NodePair> readPairs(const SectionReader& section, const NodeTable& nodes,
                                ErrorList& errors) {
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

TransportType readHint(const SectionReader& section, const Scenario& scenario) {
  if (!section.values().has("hint")) return UNSPEC;
  const TransportType hint = parseTransportType(section.values().word("hint")).value_or(UNSPEC);
  if (std::ranges::count(scenario.transports, hint) == 0) {
    section.reject("hint",
                   fmt::format("{} is not among the scenario's transports", toString(hint)));
  }
  return hint;
}

void readTarget(const SectionReader& section, const Scenario& scenario, Flow& flow) {
  flow.to_file = section.values().word("target") == "file";
  flow.to_heap = section.values().word("target") == "heap";
  if (!flow.to_file) return;
  if (flow.on_gpu) section.reject("memory", "a file is read and written from host memory");
  if (flow.by_name) section.reject("by_name", "a scenario reaches its files through handles");
  if (flow.notify) section.reject("notify", "a file takes no notifications");
  if (std::ranges::count(scenario.transports, IOURING) == 0) {
    section.reject("target", "a file is reached by io_uring; add that to \"transports\"");
  }
}

/// A node's slots are either one registration or one file, so all flows to a node must agree on
/// `target`.
void checkTargets(const std::vector<Flow>& flows, const NodeTable& nodes, ErrorList& errors) {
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
              RequestTraceReader& traces, ErrorList& errors) {
  const SectionReader section(item, "a flow", flowKeys(), errors);
  const ParsedValues& values = section.values();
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
    section.reject("stop",
                   "the flow stops before it has started; both count from the start of traffic");
  }
  traces.read(section, flow);
  return flow;
}

/// What remains of the limits that all flows share.
struct WorkloadBudget {
  std::uint64_t pairs = limits::kPairs;
  std::uint64_t bytes = limits::kBufferBytes;

  /// Deducts the flow's share. Returns a message that names the limit which it exceeds, or "".
  std::string consume(const Flow& flow) {
    if (flow.pairs.empty()) return "";
    if (flow.pairs.size() > pairs) {
      return fmt::format("the flows have more than the limit of {} pairs of nodes", limits::kPairs);
    }
    const std::uint64_t bytes_per_pair = flow.size.high * flow.batch.high * flow.inflight.high;
    if (bytes_per_pair > bytes / flow.pairs.size()) {
      return fmt::format(
          "the flows' buffers (pairs x inflight x batch x size) are more than the limit of {}",
          text::formatSize(limits::kBufferBytes));
    }
    pairs -= flow.pairs.size();
    bytes -= bytes_per_pair * flow.pairs.size();
    return "";
  }
};
static_assert(limits::kTaskBytes <= UINT64_MAX / limits::kBatch / limits::kInflight);

}  // namespace

std::vector<Flow> readFlows(const Item& item, const Scenario& scenario, const NodeTable& nodes,
                            ErrorList& errors) {
  if (item.asList().size() > limits::kFlows) {
    errors.add(item.position, fmt::format("more than the limit of {} flows", limits::kFlows));
    return {};
  }
  std::vector<Flow> flows;
  IdentityDeduplicator identities;
  WorkloadBudget budget;
  RequestTraceReader traces(scenario.file);
  for (const Item& entry : item.asList()) {
    Flow& flow = flows.emplace_back(readFlow(entry, scenario, nodes, traces, errors));
    flow.identity = identities.unique(flow.identity);
    if (std::string excess = budget.consume(flow); !excess.empty()) {
      errors.add(entry.position, std::move(excess));
      break;
    }
  }
  checkTargets(flows, nodes, errors);
  return flows;
}

Duration replayDuration(std::span<const Flow> flows) {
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

void readFlowExpects(const Item& item, Scenario& scenario, ErrorList& errors) {
  for (std::size_t i = 0; i < scenario.flows.size(); ++i) {
    if (const Item* expect = item.asList()[i].find("expect")) {
      scenario.flows[i].expect = readExpect(*expect, scenario, errors);
    }
  }
}

}  // namespace moonquake::harness
