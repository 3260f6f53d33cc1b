#include "harness/live/live_run.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "engine/util/text/errno_text.h"
#include "engine/util/text/strings.h"
#include "harness/actions/action.h"
#include "harness/actions/network_faults.h"
#include "harness/live/live_cluster.h"
#include "harness/lockstep/lockstep.h"
#include "harness/process/child_exit.h"
#include "harness/run/adapted_scenario.h"
#include "harness/run/node_setup.h"
#include "harness/run/run_scenario.h"

namespace moonquake::live {
namespace {

using harness::EngineCapabilities;
using harness::Fault;
using harness::RunMode;
using harness::Scenario;
using reports::Verdict;

// The nodes get five heartbeat intervals in which to open their peers.
constexpr Duration kStartUpTime = 5 * LiveCluster::kHeartbeatInterval;

std::string whyNotOnRealDevices(const Fault& fault) {
  if (fault.action->traits.breaks_device) {
    return "it breaks the device itself";
  }
  const harness::ActionScope scope = fault.action->scope;
  const bool on_links = scope.one_way && !harness::holdsCompletions(fault);
  if (on_links) {
    return actionFor(*fault.action).impact(fault).rdma ? "it acts on the device's wire" : "";
  }
  return scope.nic && !fault.peers.empty() ? "nodes that share a device look alike to \"peer\""
                                           : "";
}

bool usesRdma(const Scenario& scenario, NodeIndex node) {
  return harness::NodeSettings(scenario, node).rdma_nics > 0;
}

std::string whyHostsCannotRun(const Scenario& scenario, const LiveOptions& options,
                              NodeRpcClient& rpc) {
  std::optional<std::string> kernel;
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    if (scenario.nodes[node].on_gpu) {
      const std::string why = rpc.callHost<&NodeHost::useGpu>(node, gpuKind(options));
      if (!why.empty()) return "\"memory: cuda\" needs a GPU, or --soft-gpu; " + why;
    }
    if (!usesRdma(scenario, node)) continue;
    if (options.devices.empty()) {
      const std::string node_kernel = rpc.callHost<&NodeHost::info>(node).kernel_id;
      if (!kernel) kernel = node_kernel;
      if (node_kernel == *kernel) continue;
      return "the software device does not reach other machines; give --device, or --set "
             "'transports=[tcp]'";
    }
    const std::vector<std::string> present = rpc.callHost<&NodeHost::realDevices>(node);
    for (const std::string& device : std::span(options.devices).first(scenario.nodes[node].nics)) {
      if (std::ranges::count(present, device) > 0) continue;
      const std::vector<std::string_view> names(present.begin(), present.end());
      return fmt::format("{}'s machine has no RDMA device {}; {}", scenario.nodes[node].name,
                         text::quote(device),
                         names.empty() ? "it has none" : "use " + text::listOf(names));
    }
  }
  return "";
}

void startStopClock(TimePoint traffic_start, const RealTimePacer& pacer) {
  const lockstep::Unobserved unobserved;
  lockstep::setStopOrigin(-pacer.lag(traffic_start));
}

reports::RunResult runOnHosts(RunMode mode, const Scenario& scenario, std::uint64_t seed,
                              const LiveOptions& live, const harness::RunOptions& options) {
  std::optional<netns::NamespaceNetwork> namespaces;
  const bool own_sockets_need_netns = !allEnginesHave(scenario, &EngineCapabilities::uses_env) &&
                                      live.devices.empty() && !live.own_sockets_on_loopback;
  try {
    if (live.netns || own_sockets_need_netns) {
      // The store's namespace follows the nodes'.
      namespaces.emplace(scenario.nodes.size() + (scenario.store ? 1 : 0), harness::kControlPort,
                         harness::needsStore(scenario) && !scenario.store ? 1 : 0);
    }
  } catch (const netns::UnavailableError&) {
    if (live.netns) throw;
  }
  netns::NamespaceNetwork* network = namespaces ? &*namespaces : nullptr;

  NodeRpcClient rpc(scenario.nodes.size(), live, [&](NodeIndex node) {
    NodeForkHooks fork_hooks{.wrap_transport = options.wrap_transport};
    if (network == nullptr) return fork_hooks;
    fork_hooks.before_threads = [network] { network->enterUserNamespace(); };
    fork_hooks.before_engine = [network, node] { network->enter(node); };
    return fork_hooks;
  });
  const std::string skip_reason = whyHostsCannotRun(scenario, live, rpc);
  if (!rpc.abortReason().empty()) throw std::runtime_error(rpc.abortReason());
  if (!skip_reason.empty()) return {.verdict = Verdict::kSkipped, .reason = skip_reason};

  RealTimePacer pacer;
  return runScenario(scenario, seed, options,
                     {.mode = mode,
                      .start_up_time = kStartUpTime,
                      .memory = rpc,
                      .lag = [&pacer](TimePoint now) { return pacer.lag(now); },
                      .make_cluster =
                          [&](const harness::ClusterBase::Context& context) {
                            startStopClock(context.history.trafficStart(), pacer);
                            return std::make_unique<LiveCluster>(context, mode, live, rpc, pacer,
                                                                 network);
                          }});
}

reports::RunResult runAdapted(RunMode mode, const Scenario& scenario, std::uint64_t seed,
                              LiveOptions live, const harness::RunOptions& options) {
  for (const harness::NodeSpec& node : scenario.nodes) {
    live.hang_timeout =
        std::max(live.hang_timeout, node.capabilities.limits.call.value_or(Duration(0)));
  }
  const harness::AdaptedScenario adapted = adaptToCapabilities(scenario);
  reports::RunResult result = runOnHosts(mode, adapted.scenario, seed, live, options);
  result.not_applicable.insert(result.not_applicable.begin(), adapted.not_applicable.begin(),
                               adapted.not_applicable.end());
  result.not_judged.insert(result.not_judged.begin(), adapted.not_judged.begin(),
                           adapted.not_judged.end());
  for (reports::PromiseOutcome& promise : result.promises) {
    if (promise.promise != toString(harness::Promise::kLeak) || harness::checksForLeaks()) continue;
    if (!promise.not_applicable.empty()) promise.not_applicable += "; ";
    promise.not_applicable += "the heap, without the asan build";
  }
  return result;
}

}  // namespace

std::string whyNoIoUring() {
  std::array<std::uint64_t, 15> parameters{};
  const auto ring = static_cast<int>(syscall(SYS_io_uring_setup, 1, parameters.data()));
  if (ring < 0) return "file segments need io_uring, which is refused here: " + errorText(errno);
  close(ring);
  return "";
}

std::string reasonToSkip(const Scenario& scenario, const LiveOptions& options) {
  if (const EngineCapabilities* local_engine =
          findEngineLacking(scenario, &EngineCapabilities::runs_by_launcher);
      local_engine != nullptr && !options.launchers.empty()) {
    return local_engine->description + " runs only on this machine, not by --launcher";
  }
  if (std::string why = adaptToCapabilities(scenario).reason_to_skip; !why.empty()) return why;
  if (options.netns && scenario.nodes.size() > netns::NamespaceNetwork::kMaxNodes) {
    return fmt::format("--netns takes at most {} nodes", netns::NamespaceNetwork::kMaxNodes);
  }
  if (const std::string why = harness::whyOnlyOnOneHost(scenario); !why.empty()) {
    if (options.netns || !options.launchers.empty()) {
      return why + ", so it goes with neither --netns nor --launcher";
    }
  }
  if (std::ranges::any_of(scenario.flows, &harness::Flow::to_file)) {
    if (std::string why = whyNoIoUring(); !why.empty()) return why;
  }
  if (scenario.store && !options.launchers.empty()) {
    return "its metadata store is on this machine's loopback, which --launcher leaves";
  }
  if (options.devices.empty()) return "";
  if (scenario.hardware != Hardware()) {
    return "its \"hardware\" describes a software device; give --set hardware=ideal";
  }
  for (const Fault& fault : scenario.faults) {
    if (const std::string why = whyNotOnRealDevices(fault); !why.empty()) {
      return fmt::format("the fault {} needs the software device: {}", fault.identity, why);
    }
  }
  for (const harness::NodeSpec& node : scenario.nodes) {
    if (std::cmp_greater(node.nics, options.devices.size())) {
      return fmt::format("{} has {} NICs, and --device names {}", node.name, node.nics,
                         options.devices.size());
    }
    if (node.device.mtu || node.device.max_mr_size || node.device.max_cqe) {
      return fmt::format("{}'s \"device\" describes a software device", node.name);
    }
  }
  return "";
}

reports::RunResult runLive(const Scenario& scenario, std::uint64_t seed, const LiveOptions& live,
                           const harness::RunOptions& options) {
  return runOnProcesses(RunMode::kLive, scenario, seed, live, options);
}

reports::RunResult runOnProcesses(RunMode mode, const Scenario& scenario, std::uint64_t seed,
                                  const LiveOptions& live, const harness::RunOptions& options) {
  if (std::string reason = reasonToSkip(scenario, live); !reason.empty()) {
    return {.verdict = Verdict::kSkipped, .reason = std::move(reason)};
  }
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return runAdapted(mode, scenario, seed, live, options);
  } catch (const netns::UnavailableError& error) {
    return {.verdict = Verdict::kSkipped, .reason = error.what()};
  } catch (const std::runtime_error& error) {
    return {.verdict = Verdict::kInconclusive, .reason = error.what()};
  }
}

}  // namespace moonquake::live
