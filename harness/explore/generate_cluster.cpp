// The nodes, the network and the engines' settings.
#include <algorithm>

#include "engine/util/text/quantity.h"
#include "harness/explore/scenario_outline.h"

namespace moonquake::explore {
namespace {

struct Edge {
  std::string_view key;
  std::vector<std::string_view> values;
  bool limits_recovery = false;  ///< With it, a task need not get to the path that works.
};

const std::vector<Edge>& edges() {
  static const std::vector<Edge> kEdges = {
      {"transfer_timeout", {"200us", "2ms", "20ms", "100ms", "1s"}, true},
      {"max_failover_attempts", {"0", "1", "2"}, true},
      {"control_timeout", {"10ms", "100ms"}},
      {"max_pending_tasks", {"8", "9", "20"}},  // No fewer than kLargestBatch.
      {"enable_auto_failover_on_poll", {"false"}},
      {"enable_progress_worker", {"true"}},
      {"merge_requests", {"true"}},
      {"transports/rdma/slice_size", {"256", "1000", "4096"}},
      {"transports/rdma/queue_depth", {"1", "2", "8"}},
      {"transports/rdma/cq_size", {"1", "2", "16"}},
      {"transports/rdma/max_endpoints", {"1", "2", "4"}, true},
      {"transports/rdma/watchdog", {"2ms", "5ms", "1s"}},
      {"transports/tcp/connections", {"1", "4"}},
      {"transports/tcp/slice_size", {"256", "4097", "65536"}},
  };
  return kEdges;
}

Draft drawSettings(Dice& dice, Sketch& sketch) {
  Draft settings;
  const std::uint64_t share = dice.oneOf({0, 10, 20, 50});
  for (const Edge& edge : edges()) {
    if (!dice.percent(share) || (edge.limits_recovery && sketch.one_path)) continue;
    const std::string value(dice.among(edge.values));
    if (Duration time{};
        text::parseDuration(value, time).ok() && time < kLatenciesToOpen * sketch.latency) {
      continue;
    }
    put(settings, edge.key, value);
    sketch.merges |= edge.key == "merge_requests";
    if (edge.key.ends_with("slice_size")) {
      sketch.smallest_slice = std::min<std::uint64_t>(sketch.smallest_slice, std::stoul(value));
    }
  }
  return settings;
}

Draft drawNode(Dice& dice, Sketch& sketch) {
  Draft node;
  int nics = dice.oneOf({1, 1, 2, 2, 2, 3, 4});
  if (sketch.tcp && !sketch.one_path && dice.percent(3)) nics = 0;
  sketch.nics.push_back(sketch.rdma ? nics : 0);
  if (sketch.rdma && nics != 1) put(node, "nics", std::to_string(nics));
  if (!sketch.one_path && dice.percent(5)) {
    put(node, "start", text::formatDuration(sketch.duration / 4));
  }
  if (!sketch.one_path && dice.percent(20)) {
    put(node, "register_after", text::formatDuration(sketch.duration / dice.oneOf({4, 10, 100})));
  }
  if (sketch.store && dice.percent(50)) put(node, "moves", "true");
  Draft device;
  if (dice.percent(8)) put(device, "mtu", dice.word({"256", "1024", "2048"}));
  if (dice.percent(8)) put(device, "max_mr_size", dice.word({"64KiB", "100000", "1MiB"}));
  if (dice.percent(8)) put(device, "max_cqe", dice.word({"4", "16", "100"}));
  if (sketch.rdma) put(node, "device", device);
  if (dice.percent(15)) put(node, "engine", drawSettings(dice, sketch));
  return node;
}

void drawTransports(Dice& dice, std::span<const Aim> aims, Sketch& sketch) {
  const bool needs_rdma = std::ranges::any_of(
      aims, [](const Aim& aim) { return aim.action->scope.nic && !aim.action->scope.one_way; });
  sketch.rdma = needs_rdma || sketch.one_path || dice.percent(65);
  sketch.tcp = !sketch.rdma || dice.percent(70);
  if (!sketch.rdma || !sketch.tcp) {
    put(sketch.root, "transports", listOf({textOf(sketch.rdma ? "rdma" : "tcp")}));
  } else if (dice.percent(10)) {
    put(sketch.root, "transports", listOf({textOf("tcp"), textOf("rdma")}));
  }
}

}  // namespace

void drawCluster(Dice dice, std::span<const Aim> aims, Sketch& sketch) {
  const auto aims_at = [aims](std::string_view action) {
    return std::ranges::any_of(aims, [&](const Aim& aim) { return aim.action->name == action; });
  };
  drawTransports(dice, aims, sketch);
  Draft network;
  if (dice.percent(30)) put(network, "bandwidth", dice.word({"1Gbps", "10Gbps"}));
  if (dice.percent(30)) {
    sketch.latency = std::chrono::microseconds(dice.oneOf({1, 50, 300}));
    put(network, "latency", text::formatDuration(sketch.latency));
  }
  if (sketch.tcp && (sketch.crowded() || dice.percent(sketch.rdma ? 20 : 60))) {
    sketch.smallest_slice = sketch.crowded() ? 128 : dice.oneOf({128, 1024, 4096, 4096, 16384});
    put(network, "socket_buffer", std::to_string(sketch.smallest_slice));
  }
  put(sketch.root, "network", network);
  sketch.store = aims_at("store_down") || dice.percent(8);
  if (sketch.store) put(sketch.root, "store", "true");

  Draft settings = drawSettings(dice, sketch);
  if (aims_at("bit_flip") || dice.percent(10)) put(settings, "verify_checksums", "true");
  if (dice.percent(aims_at("stray_client") ? 40 : 5))
    put(settings, "auth_token", "stand-in-for-token-1");
  sketch.gpus = dice.percent(12);
  if (sketch.gpus && sketch.rdma && dice.percent(50)) {
    put(settings, "transports/rdma/gpu_direct", "false");
  }
  put(sketch.root, "engine", settings);

  Draft nodes;
  const std::size_t count = dice.oneOf({2, 2, 2, 3, 3, 4});
  for (std::size_t i = 0; i < count; ++i) put(nodes, Sketch::nameOf(i), drawNode(dice, sketch));
  put(sketch.root, "nodes", nodes);
}

}  // namespace moonquake::explore
