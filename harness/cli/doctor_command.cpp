// `moonquake doctor` reports what this machine can run. Each probe tries the feature, and does not
// rely on a version number.
#include <fmt/core.h>
#include <moonquake/internal/cuda.h>
#include <moonquake/soft_fabric.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "harness/campaign/console.h"
#include "harness/cli/subcommand.h"
#include "harness/live/live_run.h"
#include "harness/lockstep/lockstep.h"
#include "harness/netns/namespace_network.h"
#include "harness/process/posix_util.h"

namespace moonquake::cli {
namespace {

struct ProbeResult {
  bool works = false;
  std::string detail;  ///< What the feature is for, or else why it is missing and what to do.
};

ProbeResult worksUnless(const std::string& error, const std::string& use) {
  return {error.empty(), error.empty() ? use : error};
}

std::string errnoMessage(std::string_view step) {
  return fmt::format("cannot {}: {}", step, std::generic_category().message(errno));
}

/// Returns why the device cannot carry a transfer, or an empty string if it can.
std::string tryDevice(Verbs& verbs, const std::string& name) {
  const auto close = [&](ibv_context* context) { verbs.closeDevice(context); };
  const std::unique_ptr<ibv_context, decltype(close)> context(verbs.openDevice(name), close);
  if (!context) return errnoMessage("open it");
  ibv_port_attr port{};
  if (verbs.queryPort(context.get(), 1, &port) != 0 || port.state != IBV_PORT_ACTIVE) {
    return "its port is not active";
  }
  ibv_pd* pd = verbs.allocPd(context.get());
  if (pd == nullptr) return errnoMessage("make a protection domain");
  int word = 0;
  ibv_mr* region = verbs.regMr(pd, &word, sizeof word, IBV_ACCESS_LOCAL_WRITE);
  std::string error = region == nullptr ? errnoMessage("register memory") : "";
  if (region != nullptr) verbs.deregMr(region);
  verbs.deallocPd(pd);
  return error;
}

ProbeResult probeSimulation() {
  const auto network = SoftSwitch::create(Env::system());
  const std::string error = tryDevice(*network->addHost({.gids = {softGid(0, 0)}}), "soft0");
  return worksUnless(error.empty() ? "" : error + "; the software device needs Linux 5.14",
                     "moonquake run");
}

ProbeResult probeLiveProcesses() {
  const auto env = Env::system();
  const auto fabric =
      SoftFabric::join(env, fmt::format("doctor-{:x}", env->random()), {.gids = {softGid(0, 0)}});
  const auto executor = env->makeExecutor("doctor");
  std::unique_ptr<Listener> listener;
  const Status status =
      executor->listen({"127.0.0.1", 0}, Purpose::kControl, [](auto) {}, listener);
  if (!status.ok()) return {false, status.ToString() + "; try: ip link set lo up"};
  return worksUnless(tryDevice(*fabric->device(), "soft0"), "--mode live, on the software device");
}

ProbeResult probeLockstep() {
  try {
    const lockstep::Session session({});
  } catch (const std::runtime_error& error) {
    return {false, error.what()};
  }
  return {true, "--mode lockstep"};
}

ProbeResult probeRdmaDevices() {
  const auto verbs = Verbs::system();
  ProbeResult result;
  for (const std::string& name : verbs->deviceNames()) {
    const std::string error = tryDevice(*verbs, name);
    result.works |= error.empty();
    result.detail += result.detail.empty() ? name : ", " + name;
    if (!error.empty()) result.detail += " (" + error + ")";
  }
  if (result.detail.empty()) {
    return {false,
            "libibverbs finds none; a card needs Debian's ibverbs-providers, and without "
            "one, ci/softroce COMMAND has two"};
  }
  if (rlimit locked{};
      getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY) {
    result.detail +=
        fmt::format("; only root may register over {} KiB: raise ulimit -l", locked.rlim_cur >> 10);
  }
  return result;
}

ProbeResult probeGpu() {
  Cuda::Device device;
  const Status status = Cuda::system()->describe(0, device);
  if (!status.ok()) return {false, status.message() + "; without a GPU, use --soft-gpu"};
  return {true, fmt::format("cuda:0 at {}, for \"memory: cuda\" and ci/gpu", device.bus_id)};
}

template <RuleEffect effect>
ProbeResult probeKernelFault() {
  if (!netns::whyUnavailable().empty()) return {false, "needs namespaces"};
  return worksUnless(netns::whyUnavailable(effect), "with --netns");
}

ProbeResult probeProgram(const std::string& name, const std::string& use,
                         const std::string& remedy) {
  if (harness::findOnPath(name)) return {true, use};
  return {false, fmt::format("no {} on PATH; {}", name, remedy)};
}

struct CapabilityProbe {
  std::string_view name;
  ProbeResult (*run)();
};

constexpr CapabilityProbe kProbes[] = {
    {"simulation", probeSimulation},
    {"live processes", probeLiveProcesses},
    {"lockstep", probeLockstep},
    {"RDMA devices", probeRdmaDevices},
    {"file segments",
     [] { return worksUnless(live::whyNoIoUring(), "openSegment(\"file://...\"), on io_uring"); }},
    {"namespaces", [] { return worksUnless(netns::whyUnavailable(), "--netns"); }},
    {"kernel partition", probeKernelFault<RuleEffect::kPartition>},
    {"kernel throttle", probeKernelFault<RuleEffect::kThrottle>},
    {"kernel delay, loss", probeKernelFault<RuleEffect::kDelay>},
    {"GPU", probeGpu},
    {"Soft-RoCE in QEMU",
     [] {
       return probeProgram("qemu-system-x86_64", "ci/softroce COMMAND", "run ci/install softroce");
     }},
    {"sanitizer builds",
     [] {
       return probeProgram("clang++-19", "ci/test asan, ci/test tsan", "run ci/install clang");
     }},
    {"nodes through ssh",
     [] { return probeProgram("ssh", "--launcher", "install Debian's openssh-client"); }},
};

int doctor(const CommandArguments& /*arguments*/) {
  for (const CapabilityProbe& probe : kProbes) {
    ProbeResult result;
    try {
      result = probe.run();
    } catch (const std::system_error& error) {
      result.detail = error.what();
    }
    campaign::print(stdout, fmt::format("{:<3}  {:<18}  {}\n", result.works ? "yes" : "no",
                                        probe.name, result.detail));
  }
  return kExitPassed;
}

}  // namespace

Subcommand doctorCommand() {
  return {.name = "doctor",
          .help = "Report what this machine can run, and how to get what is missing.",
          .run = doctor};
}

}  // namespace moonquake::cli
