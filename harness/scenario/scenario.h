// A scenario as plain values: validated, with groups expanded and defaults filled in.
// docs/scenarios.md describes the file.
#pragma once

#include "harness/scenario/action_spec.h"
#include "harness/scenario/expect.h"
#include "harness/scenario/position.h"
#include "harness/scenario/value.h"

#include <moonquake/events.h>
#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace moonquake::yaml {
struct Item;
}

namespace moonquake::harness {

/// A place in `Scenario::nodes`.
using NodeIndex = std::size_t;

/// Each rail of the simulated network.
struct NetworkSpec {
  std::uint64_t bits_per_second = 100'000'000'000;
  Duration latency = std::chrono::microseconds(5);
  std::uint64_t socket_buffer = 512 << 10;
};

/// What is not given is the device's own default.
struct DeviceSpec {
  std::optional<std::uint64_t> mtu{};  ///< 256, 512, 1024, 2048 or 4096.
  std::optional<std::uint64_t> max_mr_size{};
  std::optional<std::uint64_t> max_cqe{};
};

struct NodeSpec {
  std::string name;  ///< "decode-1".
  int nics = 1;      ///< May be 0.
  /// When it joins, from the start of traffic. At 0 it starts with the others, before traffic.
  Duration start{0};
  int threads = 1;     ///< That submit its batches, in a live run.
  bool moves = false;  ///< It has another address in each life, in the simulator.
  DeviceSpec device{};
  bool on_gpu = false;  ///< All its slots are, if any of its flows has `memory: cuda`.
  /// The scenario's `engine` with the node's own laid over it, as keys for `Config::set`.
  std::map<std::string, std::string> engine{};
  /// The path of a library with Mooncake's classic C interface, to run in place of our engine.
  std::string library{};
  /// How long after each start, or after the start of traffic, it first registers its slots.
  Duration register_after{0};
};

enum class FlowOp : std::uint8_t { kWrite, kRead, kMixed };

struct NodePair {
  NodeIndex from = 0;
  NodeIndex to = 0;
};

/// One block of a trace, as one pair replays it.
struct TracedTask {
  Duration at{};  ///< From the flow's start.
  std::uint32_t request = 0;
  std::uint32_t length = 0;
  Request::OpCode op = Request::WRITE;
};

struct Flow {
  std::vector<NodePair> pairs;  ///< At least one.
  FlowOp op = FlowOp::kWrite;
  CountRange size = 64 * 1024;  ///< This and the next two are at least 1.
  CountRange batch = 1;
  CountRange inflight = 4;
  /// The time between ticks, above 0; none for `rate: max`.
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
  /// With a trace: each pair's tasks, in order of time. The flow is then mixed, with no interval,
  /// and `size` and `batch` are bounds.
  std::vector<std::vector<TracedTask>> replay{};
  DurationRange start{};
  std::optional<DurationRange> stop{};
  std::vector<ExpectBlock> expect{};

  /// The flow on one line, the same however it was spelled and wherever it stands in the list, and
  /// unique in its scenario. Its random stream is derived from this.
  std::string identity{};
  Position position{};
  bool to_file = false;  ///< Then so is every flow to the same nodes.
  bool by_name = false;  ///< It uses named segments.
};

struct Fault {
  const ActionSpec* action = nullptr;

  /// Never empty. The fault acts on all of them or, with `any_node`, on one drawn each time.
  std::vector<NodeIndex> nodes{};
  bool any_node = false;
  std::optional<int> nic{};        ///< Every one of `nodes` has it. None means all.
  std::vector<NodeIndex> peers{};  ///< Empty means all.
  bool one_way = false;
  /// One of the scenario's, for an action whose scope has `transport`.
  TransportType transport = UNSPEC;

  std::optional<DurationRange> at{};
  std::optional<EventType> when{};
  CountRange nth = 1;                    ///< At least 1.
  std::optional<DurationRange> after{};  ///< Only with `when`.
  std::optional<DurationRange> lasts{};  ///< The key `for`; above 0.
  std::optional<DurationRange> every{};  ///< Above 0.
  std::optional<CountRange> times{};     ///< At least 1; only with `every`.
  double chance = 1;                     ///< From 0 to 1.
  std::optional<CountRange> limit{};     ///< At least 1.
  CountRange skip = 0;

  Values values{};  ///< Of the action's own keys.

  /// As for a flow: "{do: kill, node: decode-1, at: 500ms}".
  std::string identity{};
};

struct Scenario {
  /// As it was written, with overrides, and with absolute paths to its traces.
  std::shared_ptr<const yaml::Item> document{};
  std::string file{};  ///< The path as the user gave it.
  std::string name{};
  std::string source{};
  std::string description{};
  std::vector<std::string> tags{};
  std::vector<Mode> modes{Mode::kSim, Mode::kLive};
  std::uint64_t seed = 1;
  Duration duration = std::chrono::seconds(1);
  NetworkSpec network{};
  bool store = false;             ///< Whether nodes find each other through a metadata store.
  std::vector<NodeSpec> nodes{};  ///< In the file's order.
  std::vector<TransportType> transports{RDMA, TCP};  ///< In order of preference; never empty.
  std::vector<Flow> flows{};
  std::vector<Fault> faults{};
  std::vector<ExpectBlock> expect{};
  /// Promises that the run must break in order to pass.
  std::vector<Promise> violations{};
};

inline std::set<std::string> librariesOf(const Scenario& scenario) {
  std::set<std::string> libraries;
  for (const NodeSpec& node : scenario.nodes) {
    if (!node.library.empty()) libraries.insert(node.library);
  }
  return libraries;
}

inline bool hasLibrary(const Scenario& scenario) { return !librariesOf(scenario).empty(); }

/// "sim" or "live".
std::string_view toString(Mode mode);

}  // namespace moonquake::harness
