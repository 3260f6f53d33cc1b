#include "harness/exec/fault_plan.h"

#include <fmt/core.h>
#include <moonquake/verbs.h>

#include <algorithm>
#include <charconv>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "engine/util/yaml/file.h"
#include "faultproxy/soft_rdma/device/nic_identity.h"
#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"
#include "harness/actions/action.h"
#include "harness/actions/network_faults.h"
#include "harness/actions/verbs_queries.h"
#include "harness/scenario/hardware.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::exec {
namespace {

using harness::Fault;
using harness::NodeIndex;
using harness::NodeSpec;
using harness::Scenario;
using yaml::Item;

static_assert(harness::limits::kNics <= preload::kMaxNics);

/// A file that names no nodes gets this one, with `nics` NICs.
Item singleNodeItem(std::size_t nics) {
  Item count{.kind = Item::Kind::kText, .text = std::to_string(nics), .key = "nics"};
  Item node{.kind = Item::Kind::kMap, .children = {std::move(count)}, .key = "program"};
  return {.kind = Item::Kind::kMap, .children = {std::move(node)}};
}

/// The program is the workload, and no checker runs, so the file's workload and expectations are
/// not read.
Scenario readForProgram(const Item& root, std::size_t nics, yaml::ErrorList& errors) {
  std::vector<harness::KeySpec> keys(harness::scenarioKeys().begin(),
                                     harness::scenarioKeys().end());
  for (harness::KeySpec& key : keys) key.required = false;
  const harness::SectionReader section(root, "a scenario", keys, errors);
  Scenario scenario{.seed = *section.number("seed"),
                    .duration = section.given("duration") ? section.duration("duration")->low
                                                          : harness::limits::kTime,
                    .store = section.values().flag("store")};
  scenario.hardware = harness::readHardware(section.item("hardware"), errors);
  readWords(section, "transports", scenario.transports);

  const bool named = !section.item("nodes").isNull();
  if (named && section.item("nodes").children.empty()) section.reject("nodes", "there are none");
  const harness::NodeTable nodes(named ? section.item("nodes") : singleNodeItem(nics), {}, errors);
  scenario.nodes = nodes.nodes();
  scenario.faults = readFaults(section.item("faults"), scenario, nodes, errors);
  return scenario;
}

Scenario loadForProgram(const std::string& file, std::size_t nics) {
  yaml::FileFormat format = harness::kScenarioFormat;
  format.expected = "write a scenario, or only its faults: faults: [{do: qp_teardown, at: 1s}]";
  Scenario scenario;
  const auto read = [&](Item& root, yaml::ErrorList& errors) {
    harness::dropAnchorKeys(root);
    scenario = readForProgram(root, nics, errors);
  };
  const Status status = yaml::statusOf(yaml::readFile(file, format, read));
  if (!status.ok()) throw std::runtime_error(status.message());
  return scenario;
}

void checkDevices(const std::vector<std::string>& wanted) {
  if (wanted.empty()) return;
  const std::vector<std::string> present = Verbs::system()->deviceNames();
  const std::vector<std::string_view> names(present.begin(), present.end());
  for (const std::string& device : wanted) {
    if (std::ranges::count(present, device) > 0) continue;
    throw std::runtime_error(
        fmt::format("this machine has no RDMA device {}; {}", text::quote(device),
                    names.empty() ? "it has none, so leave --device out to use the software one"
                                  : "use " + text::listOf(names)));
  }
  if (wanted.size() > preload::kMaxNics) {
    throw std::runtime_error(fmt::format("--device takes at most {}", preload::kMaxNics));
  }
}

void applyNicsOption(const std::string& option, NodeSpec& program) {
  std::size_t count = 0;
  std::vector<std::string> names;
  if (option.find_first_not_of("0123456789") == std::string::npos) {
    std::from_chars(option.data(), option.data() + option.size(), count);
  } else {
    std::istringstream list(option + ",");
    for (std::string name; std::getline(list, name, ',');) names.emplace_back(text::trim(name));
    if (const std::string why = soft::whyNotNicNames(names); !why.empty())
      throw std::runtime_error("--nics: " + why);
    count = names.size();
  }
  if (count < 1 || count > preload::kMaxNics) {
    throw std::runtime_error(
        fmt::format("--nics takes a count from 1 to {}, or as many names, such as mlx5_0,mlx5_1",
                    preload::kMaxNics));
  }
  program.nics = static_cast<int>(count);
  program.device.names = std::move(names);
}

/// Without a name the program plays all of the nodes, so it gets the NICs of the node that has
/// most.
NodeIndex chooseNode(const Scenario& scenario, const std::optional<std::string>& name) {
  const std::vector<NodeSpec>& nodes = scenario.nodes;
  if (!name) return std::ranges::max_element(nodes, {}, &NodeSpec::nics) - nodes.begin();
  std::vector<std::string_view> names;
  names.reserve(nodes.size());
  for (const NodeSpec& node : nodes) names.push_back(node.name);
  const auto found = std::ranges::find(names, *name);
  if (found == names.end()) throw std::runtime_error(text::unknownWord("node", *name, names));
  return found - names.begin();
}

std::string whyNotApplicable(const Fault& fault, const FaultPlan& plan) {
  const harness::ActionScope scope = fault.action->scope;
  if (!scope.nic) return "it is not a fault in verbs or in the RDMA network";
  if (fault.action->name == "gpu_unreachable") return "the software device reaches no real GPU";
  if (scope.one_way && !actionFor(*fault.action).impact(fault).rdma)
    return "the program's own sockets are not touched";
  if (fault.when && fault.when != EventType::kConnected &&
      fault.when != EventType::kTaskSubmitted) {
    return "a program's only events are connected and task_submitted";
  }
  if (fault.nic.value_or(0) >= plan.scenario.nodes.front().nics) return "there is no such NIC";
  const bool in_verbs = harness::queryMaskOf(fault) != 0 || fault.action->name == "qp_teardown";
  return in_verbs || plan.devices.empty() ? "" : "it needs the software device";
}

}  // namespace

FaultPlan makeFaultPlan(const FaultPlanOptions& options) {
  checkDevices(options.devices);
  FaultPlan plan{.devices = options.devices};
  NodeSpec& program = plan.scenario.nodes.front();
  if (!plan.devices.empty()) program.nics = static_cast<int>(plan.devices.size());
  if (options.nics) applyNicsOption(*options.nics, program);
  if (options.seed) plan.scenario.seed = *options.seed;
  if (!options.file) return plan;

  const Scenario file_scenario = loadForProgram(*options.file, program.nics);
  const NodeIndex node = chooseNode(file_scenario, options.node);
  if (plan.devices.empty()) {
    program = file_scenario.nodes[node];
    if (options.nics) applyNicsOption(*options.nics, program);
    plan.scenario.hardware = file_scenario.hardware;
  } else if (file_scenario.hardware != Hardware()) {
    throw std::runtime_error(fmt::format(
        "{}: its \"hardware\" describes a software device; leave --device out", *options.file));
  }
  plan.scenario.seed = options.seed.value_or(file_scenario.seed);
  plan.scenario.duration = file_scenario.duration;

  for (Fault fault : file_scenario.faults) {
    if (options.node && std::ranges::count(fault.nodes, node) == 0) continue;
    if (const std::string why = whyNotApplicable(fault, plan); !why.empty()) {
      plan.warnings.push_back(fmt::format("{} is left out: {}", fault.identity, why));
      continue;
    }
    if (!fault.peers.empty()) {
      plan.warnings.push_back(fault.identity + " acts on every peer, since they have no names");
    }
    fault.nodes = {0};
    fault.any_node = false;
    fault.peers.clear();
    fault.store_role = harness::StoreRole::kNone;
    plan.scenario.faults.push_back(std::move(fault));
  }
  if (plan.scenario.faults.empty() && !plan.warnings.empty()) {
    std::string message =
        fmt::format("{}: no fault here can be applied to the program", *options.file);
    for (const std::string& warning : plan.warnings) message += "\n  " + warning;
    throw std::runtime_error(message);
  }
  return plan;
}

}  // namespace moonquake::exec
