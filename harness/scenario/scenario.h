// A scenario as plain values. It has been validated, its groups expanded and its defaults filled
// in. docs/reference/scenarios.md describes the file.
#pragma once

#include "faultproxy/hardware/hardware.h"
#include "harness/scenario/action_spec.h"
#include "harness/scenario/engine_capabilities.h"
#include "harness/scenario/expect.h"
#include "harness/scenario/position.h"
#include "harness/scenario/profile.h"
#include "harness/scenario/value.h"

#include <moonquake/events.h>
#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace moonquake::yaml {
struct Item;
}

namespace moonquake::harness {

/// An index into `Scenario::nodes`.
using NodeIndex = std::size_t;

/// The parameters of each rail of the simulated network.
struct NetworkSpec {
  std::uint64_t bits_per_second = 100'000'000'000;
  Duration latency = std::chrono::microseconds(5);
  std::uint64_t socket_buffer = 512 << 10;
};

/// The limits and ports of a node's RDMA device. A limit that is not given keeps the device's
/// default.
struct DeviceSpec {
  std::optional<std::uint64_t> mtu{};  ///< The MTU is 256, 512, 1024, 2048 or 4096.
  std::optional<std::uint64_t> max_mr_size{};
  std::optional<std::uint64_t> max_cqe{};
  std::size_t ports = 1;
  std::vector<std::size_t> cabled{};   ///< The numbers of the ports with a cable. Empty means all.
  std::vector<std::uint16_t> pkeys{};  ///< Empty means only the default partition.
  std::vector<std::string> names{};    ///< One for each NIC. Empty means soft0, soft1 and so on.

  auto fields() { return std::tie(mtu, max_mr_size, max_cqe, ports, cabled, pkeys, names); }
};

struct NodeSpec {
  std::string name;  ///< For example, "decode-1".
  int nics = 1;      ///< A node may have no NIC.
  /// When the node joins, counted from the start of traffic. With 0 it starts with the others,
  /// before traffic.
  Duration start{0};
  int threads = 1;        ///< How many threads submit its batches in a live run.
  int extra_callers = 0;  ///< How many threads make calls of their own in a live run.
  /// Whether it gets a new address at each restart, in the simulator.
  bool changes_address = false;
  DeviceSpec device{};
  bool on_gpu = false;  ///< All its slots are in GPU memory if any of its flows has `memory: cuda`.
  /// The scenario's `engine` settings, overridden by the node's own, as keys for `Config::set`.
  std::map<std::string, std::string> engine{};
  /// The path of a library with Mooncake's classic C interface, to run in place of our engine. It
  /// is only for the code that loads the library. Everything else asks `capabilities`.
  std::string library{};
  std::string profile{};  ///< The name of the library's profile, if it has one.
  LibraryStart library_start{};
  EngineCapabilities capabilities = builtInCapabilities();
  /// How long the node waits before it first registers its slots, counted from each start, or from
  /// the start of traffic.
  Duration register_after{0};
  /// The rail of each NIC, or empty if each is on the rail of its own index.
  std::vector<int> rails{};
};

enum class FlowOp : std::uint8_t { kWrite, kRead, kMixed };

struct NodePair {
  NodeIndex from = 0;
  NodeIndex to = 0;
};

/// One block of a request trace, as the task that one pair submits for it.
struct TracedTask {
  Duration at{};  ///< The time is counted from the flow's start.
  std::uint32_t request = 0;
  std::uint32_t length = 0;
  Request::OpCode op = Request::WRITE;
};

/// One entry of a scenario's `workload`: the traffic between some pairs of nodes.
struct Flow {
  std::vector<NodePair> pairs;  ///< There is at least one pair.
  FlowOp op = FlowOp::kWrite;
  CountRange size = 64 * 1024;  ///< `size`, `batch` and `inflight` are each at least 1.
  CountRange batch = 1;
  CountRange inflight = 4;
  /// The time between two batches, which is above 0. There is none for `rate: max`.
  std::optional<DurationRange> interval = Duration(std::chrono::milliseconds(10));
  std::optional<DurationRange> timeout{};
  bool notify = false;
  bool on_gpu = false;
  bool unaligned = false;
  bool packs_local = false;
  bool packs_remote = false;
  bool shares_slots = false;
  Priority priority = PRIO_MEDIUM;
  TransportType hint = UNSPEC;
  /// For a flow with a trace, this holds each pair's tasks in order of time. Such a flow is mixed
  /// and has no interval, and its `size` and `batch` are only bounds.
  std::vector<std::vector<TracedTask>> replay{};
  DurationRange start{};
  std::optional<DurationRange> stop{};
  std::vector<ExpectBlock> expect{};

  /// The flow's keys in canonical form, on one line. It is independent of their spelling and of the
  /// flow's position in the list, and is unique in its scenario. The flow's random stream is
  /// derived from it.
  std::string identity{};
  Position position{};
  bool to_file = false;  ///< If it is set, it is set for every flow to the same nodes.
  bool to_heap = false;  ///< It decides for every flow to the same nodes.
  bool by_name = false;  ///< Whether the flow uses named segments.
};

/// Which of a fault's keys names the metadata store. With kNode, `Fault::nodes` holds the nodes
/// that `peer` names, and `Fault::peers` is empty.
enum class StoreRole : std::uint8_t { kNone, kPeer, kNode };

/// One entry of a scenario's `faults`: an action, with its scope and its timing.
struct Fault {
  const ActionSpec* action = nullptr;

  /// It is never empty. The fault is injected on all of these nodes or, with `any_node`, on one
  /// that is drawn for each activation.
  std::vector<NodeIndex> nodes{};
  bool any_node = false;
  std::optional<int> nic{};        ///< Every node in `nodes` has this NIC. None means all NICs.
  std::vector<NodeIndex> peers{};  ///< Empty means all peers, unless the fault names the store.
  std::optional<int> peer_nic{};   ///< Every node in `peers` has this NIC. None means all NICs.
  StoreRole store_role = StoreRole::kNone;
  NodeIndex store_host = 0;  ///< The index of the store's host, which follows the nodes'.
  bool one_way = false;
  /// For an action whose scope has `transport`, this is one of the scenario's transports.
  TransportType transport = UNSPEC;

  std::optional<DurationRange> at{};
  std::optional<EventType> when{};
  CountRange nth = 1;                       ///< Which `when` event triggers the fault, from 1.
  std::optional<DurationRange> after{};     ///< The delay after the `when` event.
  std::optional<DurationRange> duration{};  ///< The key `for`, which is above 0.
  std::optional<DurationRange> every{};     ///< The time between activations, which is above 0.
  std::optional<CountRange> times{};        ///< The most activations, from 1. It needs `every`.
  double chance = 1;                        ///< The probability of hitting each operation.
  std::optional<CountRange> limit{};        ///< The most hits over the whole run, from 1.
  CountRange skip = 0;

  ParsedValues values{};  ///< The values of the action's own keys.

  /// The canonical form, as for a flow: "{do: kill, node: decode-1, at: 500ms}".
  std::string identity{};

  /// Whether it affects only traffic with the metadata store, and none between nodes.
  bool onlyOnStore() const { return store_role != StoreRole::kNone && peers.empty(); }
};

struct Scenario {
  /// The YAML document as it was written, but with the overrides applied and with absolute paths to
  /// its traces, libraries and profiles, so that it can be saved in any folder.
  std::shared_ptr<const yaml::Item> document{};
  std::string file{};  ///< The path as the user gave it.
  std::string name{};
  std::string source{};
  std::string description{};
  std::vector<std::string> tags{};
  std::vector<RunMode> modes{RunMode::kSim, RunMode::kLive};
  std::uint64_t seed = 1;
  Duration duration = std::chrono::seconds(1);
  NetworkSpec network{};
  Hardware hardware{};
  bool store = false;             ///< Whether nodes find each other through a metadata store.
  std::vector<NodeSpec> nodes{};  ///< The nodes, in the order of the file.
  /// The transports, in order of preference. There is at least one.
  std::vector<TransportType> transports{RDMA, TCP};
  std::vector<Flow> flows{};
  std::vector<Fault> faults{};
  std::vector<ExpectBlock> expect{};
  /// Promises that the run must break in order to pass.
  std::vector<Promise> violations{};
  bool long_delays = false;
  bool may_pause = true;  ///< The key `pauses`.
  /// The times, counted from the start of traffic and in order, in which flows submit nothing and
  /// faults stay as they are. Only `scaleToLimits` adds them.
  std::vector<DurationRange> pauses{};
};

/// Returns the first node's engine that lacks the capability, or null if all of them have it.
inline const EngineCapabilities* findEngineLacking(const Scenario& scenario,
                                                   Capability capability) {
  for (const NodeSpec& node : scenario.nodes) {
    if (!(node.capabilities.*capability)) return &node.capabilities;
  }
  return nullptr;
}

inline bool allEnginesHave(const Scenario& scenario, Capability capability) {
  return findEngineLacking(scenario, capability) == nullptr;
}

/// Returns the reason that a node's profile gives for not making the promise, or "".
inline std::string whyNotPromised(const Scenario& scenario, std::string_view promise) {
  for (const NodeSpec& node : scenario.nodes) {
    for (const auto& [each, reason] : node.capabilities.not_promised) {
      if (toString(each) == promise) return reason;
    }
  }
  return "";
}

/// Returns "sim", "live" or "lockstep".
std::string_view toString(RunMode mode);

}  // namespace moonquake::harness
