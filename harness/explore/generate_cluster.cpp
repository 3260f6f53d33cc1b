// Generates a scenario's nodes, network and engine settings.
#include <algorithm>

#include "engine/util/text/quantity.h"
#include "harness/explore/scenario_outline.h"

namespace moonquake::explore {
namespace {

/// An engine setting, and extreme values of it that are likely to expose bugs.
struct BoundarySetting {
  std::string_view key;
  std::vector<std::string_view> values;
  /// This setting may keep a task from reaching the path that works.
  bool limits_recovery = false;
};

const std::vector<BoundarySetting>& boundarySettings() {
  static const std::vector<BoundarySetting> kBoundarySettings = {
      {"transfer_timeout", {"200us", "2ms", "20ms", "100ms", "1s"}, true},
      {"max_failover_attempts", {"0", "1", "2"}, true},
      {"control_timeout", {"10ms", "100ms"}},
      {"max_pending_tasks", {"8", "9", "20"}},  // At least kMaxBatchSize.
      {"enable_auto_failover_on_poll", {"false"}},
      {"enable_progress_worker", {"true"}},
      {"merge_requests", {"true"}},
      {"transports/rdma/slice_size", {"256", "1000", "4096"}},
      {"transports/rdma/queue_depth", {"1", "2", "8"}},
      {"transports/rdma/cq_size", {"1", "2", "16"}},
      {"transports/rdma/max_endpoints", {"1", "2", "4"}, true},
      {"transports/rdma/watchdog", {"2ms", "5ms", "1s"}},
      {"transports/rdma/qps_per_rail", {"2", "3"}},
      {"transports/rdma/relaxed_ordering", {"false"}},
      {"transports/tcp/connections", {"1", "4"}},
      {"transports/tcp/slice_size", {"256", "4097", "65536"}},
  };
  return kBoundarySettings;
}

YamlTree generateSettings(Random& random, ScenarioOutline& outline) {
  YamlTree settings;
  if (!outline.engine().takes_settings) return settings;
  const std::uint64_t percent_set = random.oneOf({0, 10, 20, 50});
  for (const BoundarySetting& setting : boundarySettings()) {
    if (!random.percent(percent_set) || (setting.limits_recovery && outline.one_path)) continue;
    if (outline.long_delays && setting.key == "max_pending_tasks") continue;
    if (outline.short_deadlines && setting.key.ends_with("cq_size")) continue;
    if (setting.key == "enable_auto_failover_on_poll" && !outline.engine().has_manual_failover)
      continue;
    const std::string value(random.pick(setting.values));
    if (Duration time{};
        text::parseDuration(value, time).ok() && time < kLatenciesToOpen * outline.latency) {
      continue;
    }
    put(settings, setting.key, value);
    outline.small_queue |= setting.key == "max_pending_tasks";
    outline.merges |= setting.key == "merge_requests";
    if (setting.key.ends_with("slice_size")) {
      outline.smallest_slice = std::min<std::uint64_t>(outline.smallest_slice, std::stoul(value));
    }
  }
  // It is one more thread that touches every batch.
  if (outline.space.lockstep && random.percent(25)) put(settings, "enable_progress_worker", "true");
  return settings;
}

YamlTree generateNode(Random& random, ScenarioOutline& outline) {
  YamlTree node;
  int nics = random.oneOf({1, 1, 2, 2, 2, 3, 4});
  if (outline.space.lockstep) nics = std::min(nics, 2);
  if (outline.tcp && !outline.one_path && random.percent(3)) nics = 0;
  outline.nics.push_back(outline.rdma ? nics : 0);
  if (outline.rdma && nics != 1) put(node, "nics", std::to_string(nics));
  generateRails(random, outline, node);
  if (outline.mayStartLate() && random.percent(5)) {
    put(node, "start", text::formatDuration(outline.duration / 4));
  }
  if (outline.mayStartLate() && random.percent(20)) {
    put(node, "register_after",
        text::formatDuration(outline.duration / random.oneOf({4, 10, 100})));
  }
  if (outline.space.lockstep) {
    if (random.percent(65)) put(node, "threads", random.pickWord({"2", "2", "3", "4"}));
    if (outline.long_delays) put(node, "extra_callers", random.pickWord({"3", "4", "6", "8"}));
  } else if (outline.store && random.percent(50)) {
    put(node, "moves", "true");
  }
  YamlTree device;
  // An engine that is not ours need not work on a small device, or between unlike ones.
  const bool adapts = outline.engine().takes_settings;
  if (adapts && random.percent(8)) put(device, "mtu", random.pickWord({"256", "1024", "2048"}));
  if (adapts && random.percent(8))
    put(device, "max_mr_size", random.pickWord({"64KiB", "100000", "1MiB"}));
  if (adapts && !outline.short_deadlines && random.percent(8))
    put(device, "max_cqe", random.pickWord({"4", "16", "100"}));
  if (outline.rdma) put(node, "device", device);
  if (random.percent(15)) put(node, "engine", generateSettings(random, outline));
  if (outline.small_queue) erase(node, "threads");
  return node;
}

void generateTransports(Random& random, std::span<const PlannedFault> planned_faults,
                        ScenarioOutline& outline) {
  const harness::EngineCapabilities& engine = outline.engine();
  const bool needs_rdma = std::ranges::any_of(
      planned_faults, [](const PlannedFault& planned) { return needsRdma(*planned.action); });
  outline.rdma = engine.has_rdma && (needs_rdma || outline.one_path || !engine.has_tcp ||
                                     random.percent(outline.space.lockstep ? 50 : 65));
  outline.tcp = !outline.rdma || (engine.mixes_transports && random.percent(70));
  // Shared memory comes first, and would leave these faults little to hit.
  const bool needs_network =
      needs_rdma || std::ranges::any_of(planned_faults, [](const PlannedFault& planned) {
        return planned.action->scope.one_way;
      });
  outline.shm = outline.space.lockstep && engine.has_same_host_transports &&
                random.percent(needs_network ? 15 : 50);
  if (outline.shm) {
    append(outline.root, "transports", textOf("shm"));
    if (outline.rdma) append(outline.root, "transports", textOf("rdma"));
    if (outline.tcp) append(outline.root, "transports", textOf("tcp"));
  } else if (!outline.rdma || !outline.tcp) {
    put(outline.root, "transports", listOf({textOf(outline.rdma ? "rdma" : "tcp")}));
  } else if (engine.takes_settings && random.percent(10)) {
    put(outline.root, "transports", listOf({textOf("tcp"), textOf("rdma")}));
  }
}

}  // namespace

void generateCluster(Random random, std::span<const PlannedFault> planned_faults,
                     ScenarioOutline& outline) {
  const auto plans_action = [planned_faults](std::string_view action) {
    return std::ranges::any_of(planned_faults, [&](const PlannedFault& planned) {
      return planned.action->name == action;
    });
  };
  generateTransports(random, planned_faults, outline);
  const bool simulated = !outline.space.lockstep;
  // Real threads need about this long for each step of opening a segment.
  if (!simulated) outline.latency = std::chrono::microseconds(outline.long_delays ? 500 : 50);
  YamlTree network;
  if (simulated && random.percent(30))
    put(network, "bandwidth", random.pickWord({"1Gbps", "10Gbps"}));
  if (simulated && random.percent(30)) {
    outline.latency = std::chrono::microseconds(random.oneOf({1, 50, 300}));
    put(network, "latency", text::formatDuration(outline.latency));
  }
  if (simulated && outline.tcp && (outline.congested() || random.percent(outline.rdma ? 20 : 60))) {
    outline.smallest_slice =
        outline.congested() ? 128 : random.oneOf({128, 1024, 4096, 4096, 16384});
    put(network, "socket_buffer", std::to_string(outline.smallest_slice));
  }
  put(outline.root, "network", network);
  outline.store =
      plans_action("store_down") || (outline.engine().uses_metadata_store && random.percent(8));
  if (outline.store) put(outline.root, "store", "true");

  YamlTree settings = generateSettings(random, outline);
  if (outline.engine().takes_settings) {
    if (plans_action("bit_flip") || random.percent(outline.long_delays ? 20 : 10))
      put(settings, "verify_checksums", "true");
    if (random.percent(plans_action("stray_client") ? 40 : 5))
      put(settings, "auth_token", "stand-in-for-token-1");
  }
  const bool needs_gpu_direct = plans_action("gpu_unreachable");
  outline.gpus = simulated && (random.percent(12) || needs_gpu_direct);
  if (outline.gpus && outline.rdma && random.percent(needs_gpu_direct ? 0 : 50)) {
    put(settings, "transports/rdma/gpu_direct", "false");
  }
  put(outline.root, "engine", settings);

  YamlTree nodes;
  const std::size_t count =
      simulated ? random.oneOf({2, 2, 2, 3, 3, 4}) : random.oneOf({2, 2, 2, 3});
  for (std::size_t i = 0; i < count; ++i)
    put(nodes, ScenarioOutline::nameOf(i), generateNode(random, outline));
  put(outline.root, "nodes", nodes);
}

}  // namespace moonquake::explore
