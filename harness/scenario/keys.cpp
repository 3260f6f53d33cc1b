#include "harness/scenario/keys.h"

#include <moonquake/events.h>

#include <array>

#include "engine/util/transport_types.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/scenario.h"

namespace moonquake::harness {
namespace {

using enum ValueType;

KeySpec required(KeySpec key) {
  key.required = true;
  return key;
}

KeySpec positive(KeySpec key) {
  key.positive = true;
  return key;
}

KeySpec single(KeySpec key) {
  key.single = true;
  return key;
}

KeySpec withMax(std::uint64_t max_value, KeySpec key) {
  key.max = max_value;
  return key;
}

/// The index of each name is the value of its enumerator.
template <typename Enum>
std::vector<std::string_view> enumNamesUpTo(Enum last) {
  std::vector<std::string_view> names;
  for (int i = 0; i <= static_cast<int>(last); ++i) names.push_back(toString(static_cast<Enum>(i)));
  return names;
}

bool applies(std::string_view key, const ActionSpec& action) {
  if (key == "nic") return action.scope.nic;
  if (key == "peer") return action.scope.peer;
  if (key == "one_way") return action.scope.one_way;
  if (key == "transport") return action.scope.transport;
  if (key == "for") return action.kind != ActionKind::kSingleAct;
  if (key == "chance" || key == "limit" || key == "skip") {
    return action.kind == ActionKind::kOperations;
  }
  return true;
}

}  // namespace

std::string_view toString(RunMode mode) { return mode == RunMode::kSim ? "sim" : "live"; }

std::span<const KeySpec> scenarioKeys() {
  static const std::vector<KeySpec> kKeys = {
      required({"nodes", kNested, "", "The nodes, by name."}),
      required({"workload", kNested, "", "A list of flows."}),
      single(positive({"version", kCount, "1", "The version of the format."})),
      {"name", kText, "", "The name in results; by default the file's."},
      {"source", kText, "", "The bug report that the scenario replays."},
      {"description", kText, "", "What it shows."},
      {"tags", kNested, "", "Words by which --tag selects it."},
      {"modes", kNested, "[sim, live]", "The modes that it can run in.",
       enumNamesUpTo(RunMode::kLive)},
      single({"seed", kCount, "1", "The seed, unless the command gives one."}),
      single(positive({"duration", kDuration, "1s", "How long traffic and faults go on."})),
      {"network", kNested, "", "Each rail of the simulated network."},
      {"transports", kNested, "[rdma, tcp]", "In order of preference.",
       enumNamesUpTo(kTransportTypes.back())},
      {"engine", kNested, "", "Engine settings for every node."},
      {"library", kText, "", "A library that every node runs in place of our engine."},
      {"store", kFlag, "false", "Whether the nodes share a metadata store."},
      {"faults", kNested, "", "A list of faults."},
      {"expect", kNested, "", "What the run must show, beyond the promises."},
      {"violations", kNested, "", "Promises that the run must break in order to pass.",
       enumNamesUpTo(Promise::kExpect)},
  };
  return kKeys;
}

std::span<const KeySpec> networkKeys() {
  static const std::vector<KeySpec> kKeys = {
      single({"bandwidth", kBandwidth, "100Gbps", "Of each rail."}),
      single({"latency", kDuration, "5us", "One way."}),
      single({"socket_buffer", kSize, "512KiB", "What a stream holds in each direction."}),
  };
  return kKeys;
}

std::span<const KeySpec> nodeKeys() {
  static const std::vector<KeySpec> kKeys = {
      single(withMax(limits::kNics, {"nics", kCount, "1", "How many RDMA NICs it has."})),
      single(positive(withMax(limits::kNodes, {"count", kCount, "", "Makes a group of so many."}))),
      single({"start", kDuration, "0", "When it joins, from the start of traffic."}),
      single(positive(withMax(
          limits::kThreads, {"threads", kCount, "1", "How many threads submit, in a live run."}))),
      single({"register_after", kDuration, "0",
              "How long after each start it registers the slots that its peers use."}),
      {"moves", kFlag, "false", "Whether it restarts at another address, in the simulator."},
      {"device", kNested, "", "The limits of its NICs."},
      {"engine", kNested, "", "Engine settings, laid over the scenario's."},
      {"library", kText, "",
       "A library with Mooncake's classic C interface, to run as its engine."},
  };
  return kKeys;
}

std::span<const KeySpec> deviceKeys() {
  static const std::vector<KeySpec> kKeys = {
      single({"mtu", kSize, "", "256, 512, 1024, 2048 or 4096."}),
      single(positive({"max_mr_size", kSize, "", "The largest memory region."})),
      single(
          positive(withMax(INT32_MAX, {"max_cqe", kCount, "", "The largest completion queue."}))),
  };
  return kKeys;
}

std::span<const KeySpec> flowKeys() {
  static const std::vector<KeySpec> kKeys = {
      required({"from", kNested, "", "The initiators: a node, a group, or a list of those."}),
      required({"to", kNested, "", "The targets."}),
      {"op", kWord, "write", "What the tasks do.", {"write", "read", "mixed"}},
      positive(withMax(limits::kTaskBytes, {"size", kSize, "64KiB", "Of a task."})),
      positive(withMax(limits::kBatch, {"batch", kCount, "1", "Tasks in a batch."})),
      positive(
          withMax(limits::kInflight, {"inflight", kCount, "4", "The most batches outstanding."})),
      {"rate", kRate, "100/s", "Batches a second, or max."},
      positive({"timeout", kDuration, "", "Of a batch's tasks, in place of the engine's."}),
      {"notify", kFlag, "false", "Whether each batch carries a notification."},
      {"unaligned", kFlag, "false", "Whether its buffers lie at odd addresses."},
      {"packed",
       kWord,
       "",
       "Where a batch's buffers adjoin, with no guards.",
       {"local", "remote", "both"}},
      {"by_name", kFlag, "false", "Whether it calls its targets by name, as C and Python do."},
      {"share_slots", kFlag, "false", "Whether the senders to one target take turns in its slots."},
      {"start", kDuration, "0", "When it begins."},
      {"stop", kDuration, "", "When it ends; by default with the traffic."},
      {"memory", kWord, "host", "Where its buffers lie.", {"host", "cuda"}},
      {"priority", kWord, "medium", "Its share of a busy path.", {"high", "medium", "low"}},
      {"hint", kWord, "", "The transport that its tasks try first.",
       enumNamesUpTo(kTransportTypes.back())},
      {"target", kWord, "memory", "Where the slots of its targets lie.", {"memory", "file"}},
      {"trace", kText, "", "A request trace to replay."},
      single(positive(withMax(limits::kTokenBytes,
                              {"bytes_per_token", kSize, "16", "Of the trace's KV cache."}))),
      single(
          positive(withMax(1'000'000'000, {"speedup", kCount, "1", "Divides the trace's times."}))),
      {"expect", kNested, "", "What this flow's tasks must show."},
  };
  return kKeys;
}

std::span<const KeySpec> commonFaultKeys() {
  static const std::vector<KeySpec> kKeys = {
      required({"do", kText, "", "The action."}),
      {"node", kNested, "", "A node, a group, a list of those, or any; by default all."},
      single({"nic", kCount, "", "The index of one of its NICs; by default all."}),
      {"peer", kNested, "", "The other end; by default all."},
      {"one_way", kFlag, "false", "Acts only on what the node sends."},
      {"transport", kWord, "", "By default the scenario's first.",
       enumNamesUpTo(kTransportTypes.back())},
      {"at", kDuration, "", "When it happens, from the start of traffic."},
      {"when", kWord, "", "The event that it waits for.", enumNamesUpTo(eventTypes().back())},
      positive({"nth", kCount, "1", "Which of those events."}),
      {"after", kDuration, "", "How long after the event."},
      positive({"for", kDuration, "", "How long until it is undone."}),
      positive({"every", kDuration, "", "Repeats it, or arms it again."}),
      positive({"times", kCount, "", "The most times that it happens."}),
      {"chance", kChance, "1", "Of hitting each operation."},
      positive({"limit", kCount, "", "The most hits."}),
      {"skip", kCount, "0", "How many operations it lets pass first."},
  };
  return kKeys;
}

std::vector<KeySpec> faultKeys(const ActionSpec& action) {
  std::vector<KeySpec> keys;
  for (const KeySpec& key : commonFaultKeys()) {
    if (applies(key.name, action)) keys.push_back(key);
  }
  keys.insert(keys.end(), action.keys.begin(), action.keys.end());
  return keys;
}

}  // namespace moonquake::harness
