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
  if (key == "peer_nic") return action.scope.peer_nic;
  if (key == "one_way") return action.scope.one_way;
  if (key == "transport") return action.scope.transport;
  if (key == "for") return action.kind != ActionKind::kSingleAct;
  if (key == "chance" || key == "limit" || key == "skip") {
    return action.kind == ActionKind::kOperations;
  }
  return true;
}

}  // namespace

std::string_view toString(RunMode mode) {
  constexpr auto kNames = std::to_array<std::string_view>({"sim", "live", "lockstep"});
  return kNames[static_cast<std::size_t>(mode)];
}

std::span<const KeySpec> scenarioKeys() {
  static const std::vector<KeySpec> kKeys = {
      required({"nodes", kNested, "", "The nodes, by name."}),
      required({"workload", kNested, "", "A list of flows."}),
      single(positive({"version", kCount, "1", "The version of the format."})),
      {"name", kText, "", "The scenario's name in results. By default it is the file's name."},
      {"source", kText, "", "The bug report that the scenario replays."},
      {"description", kText, "", "What the scenario tests."},
      {"tags", kNested, "", "The tags by which --tag selects the scenario."},
      {"modes", kNested, "[sim, live]",
       "The modes that the scenario can run in. live includes lockstep.",
       enumNamesUpTo(RunMode::kLockstep)},
      single({"seed", kCount, "1", "The seed, unless the command gives one."}),
      single(positive({"duration", kDuration, "1s", "How long traffic and faults last."})),
      {"network", kNested, "", "The parameters of the simulated network."},
      {"hardware", kNested, "ideal",
       "The costs and ceilings of the NICs and the fabric: a name, or a map that overrides some."},
      {"transports", kNested, "[rdma, tcp]", "The enabled transports, in order of preference.",
       enumNamesUpTo(kTransportTypes.back())},
      {"engine", kNested, "", "Engine settings for every node."},
      {"library", kText, "",
       "A shared library that every node runs instead of the built-in engine."},
      {"profile", kNested, "",
       "The profile of the library: a name, a path, or a map that changes one."},
      {"pauses", kFlag, "true", "Whether the run pauses to wait out the profile's limits."},
      {"long_delays", kFlag, "false",
       "Whether lockstep delays threads without a budget, to find races."},
      {"store", kFlag, "false", "Whether the nodes share a metadata store."},
      {"faults", kNested, "", "A list of faults."},
      {"expect", kNested, "", "Assertions that must hold in addition to the promises."},
      {"violations", kNested, "", "Promises that the run must break in order to pass.",
       enumNamesUpTo(Promise::kExpect)},
  };
  return kKeys;
}

std::span<const KeySpec> networkKeys() {
  static const std::vector<KeySpec> kKeys = {
      single({"bandwidth", kBandwidth, "100Gbps", "The bandwidth of each rail."}),
      single({"latency", kDuration, "5us", "The one-way latency."}),
      single(
          {"socket_buffer", kSize, "512KiB", "How much a TCP stream buffers in each direction."}),
  };
  return kKeys;
}

std::span<const KeySpec> nodeKeys() {
  static const std::vector<KeySpec> kKeys = {
      single(withMax(limits::kNics, {"nics", kCount, "1", "The number of RDMA NICs."})),
      {"rails", kNested, "",
       "The rail that each NIC is on. By default they are 0, 1, 2 and so on."},
      single(positive(
          withMax(limits::kNodes, {"count", kCount, "", "Makes a group of this many nodes."}))),
      single({"start", kDuration, "0", "When the node starts, counted from the start of traffic."}),
      single(positive(
          withMax(limits::kThreads,
                  {"threads", kCount, "1", "The number of submitting threads, in a live run."}))),
      single(withMax(limits::kThreads,
                     {"extra_callers", kCount, "0",
                      "The number of threads that make calls of their own, in a live run."})),
      single({"register_after", kDuration, "0",
              "How long after each start the node registers the slots that its peers use."}),
      {"moves", kFlag, "false", "Whether the node restarts at another address, in the simulator."},
      {"device", kNested, "", "The names, limits, ports and P_Keys of the node's NICs."},
      {"engine", kNested, "", "Engine settings that override the scenario's."},
      {"library", kText, "",
       "A shared library with Mooncake's classic C interface, to run as the node's engine."},
      {"profile", kNested, "", "The profile of the node's library, instead of the scenario's."},
  };
  return kKeys;
}

std::span<const KeySpec> deviceKeys() {
  static const std::vector<KeySpec> kKeys = {
      single({"mtu", kSize, "", "The MTU: 256, 512, 1024, 2048 or 4096."}),
      single(positive({"max_mr_size", kSize, "", "The largest memory region."})),
      single(
          positive(withMax(INT32_MAX, {"max_cqe", kCount, "", "The largest completion queue."}))),
      single(positive(withMax(2, {"ports", kCount, "1", "The number of ports on each NIC."}))),
      {"cabled", kNested, "", "The ports that have a cable, by number from 1. By default, all do."},
      {"pkeys", kNested, "", "Each InfiniBand port's P_Key table, such as [0x7fff, 0, 0x8001]."},
      {"names", kNested, "",
       "A name for each NIC, such as [mlx5_0, mlx5_1]. By default they are soft0, soft1 and so "
       "on."},
  };
  return kKeys;
}

std::span<const KeySpec> flowKeys() {
  static const std::vector<KeySpec> kKeys = {
      required({"from", kNested, "", "The initiators: a node, a group, or a list of those."}),
      required({"to", kNested, "", "The targets."}),
      {"op", kWord, "write", "The operation of each task.", {"write", "read", "mixed"}},
      positive(withMax(limits::kTaskBytes, {"size", kSize, "64KiB", "The size of each task."})),
      positive(withMax(limits::kBatch, {"batch", kCount, "1", "The number of tasks in a batch."})),
      positive(withMax(limits::kInflight,
                       {"inflight", kCount, "4", "The maximum number of outstanding batches."})),
      {"rate", kRate, "100/s", "Batches per second, or max."},
      positive(
          {"timeout", kDuration, "", "The timeout of each task, instead of transfer_timeout."}),
      {"notify", kFlag, "false", "Whether each batch carries a notification."},
      {"unaligned", kFlag, "false", "Whether the buffers are at odd addresses."},
      {"packed",
       kWord,
       "",
       "The end at which a batch's buffers are contiguous, with no guard bytes.",
       {"local", "remote", "both"}},
      {"by_name", kFlag, "false", "Whether the flow uses named segments, as C and Python do."},
      {"share_slots", kFlag, "false",
       "Whether the initiators reuse each other's slots in a target."},
      {"start", kDuration, "0", "When the flow starts."},
      {"stop", kDuration, "", "When the flow stops. By default it lasts for all of duration."},
      {"memory", kWord, "host", "The kind of memory that holds the buffers.", {"host", "cuda"}},
      {"priority",
       kWord,
       "medium",
       "The priority of the flow's requests.",
       {"high", "medium", "low"}},
      {"hint", kWord, "", "The transport that the tasks try first.",
       enumNamesUpTo(kTransportTypes.back())},
      {"target",
       kWord,
       "memory",
       "Whether the targets' slots are in memory, in memory that shm cannot map, or in a file.",
       {"memory", "heap", "file"}},
      {"trace", kText, "", "A request trace to replay."},
      single(positive(withMax(limits::kTokenBytes, {"bytes_per_token", kSize, "16",
                                                    "The size of one token's KV cache."}))),
      single(positive(withMax(
          1'000'000'000,
          {"speedup", kCount, "1", "The factor by which the trace's timestamps are divided."}))),
      {"expect", kNested, "", "Assertions on this flow's tasks alone."},
  };
  return kKeys;
}

std::span<const KeySpec> commonFaultKeys() {
  static const std::vector<KeySpec> kKeys = {
      required({"do", kText, "", "The action."}),
      {"node", kNested, "",
       "A node, a group, a list of those, or any. By default it is every node."},
      single(
          {"nic", kCount, "", "The index of one of the node's NICs. By default it is every NIC."}),
      {"peer", kNested, "", "The nodes at the other end. By default it is every peer."},
      single({"peer_nic", kCount, "",
              "The index of one of the peer's NICs. By default it is every NIC."}),
      {"one_way", kFlag, "false", "Whether only what the node sends is affected."},
      {"transport", kWord, "", "The transport to affect. By default it is the scenario's first.",
       enumNamesUpTo(kTransportTypes.back())},
      {"at", kDuration, "", "When the fault is injected, counted from the start of traffic."},
      {"when", kWord, "", "The event that triggers the fault.", enumNamesUpTo(eventTypes().back())},
      positive({"nth", kCount, "1", "Which occurrence of the event triggers the fault."}),
      {"after", kDuration, "", "The delay between the event and the fault."},
      positive({"for", kDuration, "", "How long the fault stays active."}),
      positive({"every", kDuration, "", "The period at which the fault is repeated or rearmed."}),
      positive({"times", kCount, "", "The maximum number of times that it is injected."}),
      {"chance", kChance, "1", "The probability that each operation is hit."},
      positive({"limit", kCount, "", "The maximum number of hits."}),
      {"skip", kCount, "0", "The number of operations that pass before any is hit."},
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
