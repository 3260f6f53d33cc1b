// Generates a scenario's `hardware`, and the rails of its nodes.
#include <algorithm>
#include <numeric>
#include <utility>

#include "harness/explore/scenario_outline.h"

namespace moonquake::explore {
namespace {

/// A key of `hardware`, and values of it that change the order of events or reach a ceiling.
struct HardwareOverride {
  std::string_view key;
  std::vector<std::string_view> values;
  /// This value may leave RDMA unable to carry a flow.
  bool is_ceiling = false;
};

const std::vector<HardwareOverride>& hardwareOverrides() {
  static const std::vector<HardwareOverride> kOverrides = {
      {"create_qp", {"10us", "5ms"}},
      {"modify_qp", {"10us", "3ms"}},
      {"destroy_qp", {"10us", "10ms"}},
      {"reg_mr", {"0", "3ms"}},
      {"dereg_mr", {"0", "10ms"}},
      {"page_size", {"2MiB"}},
      {"late_visibility", {"5us", "200us"}},
      {"switch_buffer", {"64KiB", "140KiB", "1MiB"}},
      {"equal_cost_paths", {"2", "4"}},
      {"max_qps", {"1", "2", "4"}, true},
      {"locked_memory", {"256KiB", "1MiB", "8MiB"}, true},
      {"bar1", {"64KiB", "4MiB"}, true},
  };
  return kOverrides;
}

}  // namespace

void generateHardware(Random random, ScenarioOutline& outline) {
  YamlTree hardware;
  put(hardware, "base", outline.hardware);
  const std::uint64_t percent_set = random.oneOf({0, 0, 10, 25});
  for (const HardwareOverride& each : hardwareOverrides()) {
    const bool allowed = !each.is_ceiling || outline.mayLoseRdma();
    if (allowed && random.percent(percent_set)) put(hardware, each.key, random.pick(each.values));
  }
  if (hardware.find("switch_buffer") != nullptr && random.percent(50))
    put(hardware, "lossless", "false");
  if (hardware.children.size() > 1) {
    put(outline.root, "hardware", hardware);
  } else if (outline.hardware != "ideal") {
    put(outline.root, "hardware", outline.hardware);
  }
}

void generateRails(Random& random, ScenarioOutline& outline, YamlTree& node) {
  constexpr int kFirstUnsharedRail = 10;
  std::vector<int> rails(outline.nics.back());
  std::iota(rails.begin(), rails.end(), 0);
  if (outline.railOnly() && !rails.empty() && random.percent(60)) {
    // Rail 0 joins all nodes, unless TCP can.
    const bool may_lose_last = rails.size() > 1 || outline.mayLoseRdma();
    if (may_lose_last && random.percent(40))
      rails.back() = kFirstUnsharedRail + static_cast<int>(outline.nics.size());
    for (std::size_t i = 1; i < rails.size(); ++i) std::swap(rails[i], rails[random.below(i + 1)]);
    for (const int rail : rails) append(node, "rails", textOf(std::to_string(rail)));
  }
  outline.nic_on_rail_zero.push_back(static_cast<int>(std::ranges::find(rails, 0) - rails.begin()));
}

}  // namespace moonquake::explore
