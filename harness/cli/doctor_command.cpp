// What this machine can run. Each finding comes from trying the thing, not from a version number.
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
#include "harness/netns/namespace_network.h"
#include "harness/process/posix_util.h"

namespace moonquake::cli {
namespace {

struct Finding {
  bool works = false;
  std::string detail;  ///< What it is good for, or else why not and what to do.
};

Finding unless(const std::string& obstacle, const std::string& use) {
  return {obstacle.empty(), obstacle.empty() ? use : obstacle};
}

std::string failure(std::string_view step) {
  return fmt::format("cannot {}: {}", step, std::generic_category().message(errno));
}

/// Why a device cannot carry a transfer, or nothing.
std::string tryDevice(Verbs& verbs, const std::string& name) {
  const auto close = [&](ibv_context* context) { verbs.closeDevice(context); };
  const std::unique_ptr<ibv_context, decltype(close)> context(verbs.openDevice(name), close);
  if (!context) return failure("open it");
  ibv_port_attr port{};
  if (verbs.queryPort(context.get(), 1, &port) != 0 || port.state != IBV_PORT_ACTIVE) {
    return "its port is not active";
  }
  ibv_pd* pd = verbs.allocPd(context.get());
  if (pd == nullptr) return failure("make a protection domain");
  int word = 0;
  ibv_mr* region = verbs.regMr(pd, &word, sizeof word, IBV_ACCESS_LOCAL_WRITE);
  std::string obstacle = region == nullptr ? failure("register memory") : "";
  if (region != nullptr) verbs.deregMr(region);
  verbs.deallocPd(pd);
  return obstacle;
}

Finding simulation() {
  const auto network = SoftSwitch::create(Env::system());
  const std::string obstacle = tryDevice(*network->addHost({.gids = {softGid(0, 0)}}), "soft0");
  return unless(obstacle.empty() ? "" : obstacle + "; the software device needs Linux 5.14",
                "moonquake run");
}

Finding liveProcesses() {
  const auto env = Env::system();
  const auto fabric =
      SoftFabric::join(env, fmt::format("doctor-{:x}", env->random()), {.gids = {softGid(0, 0)}});
  const auto executor = env->makeExecutor("doctor");
  std::unique_ptr<Listener> listener;
  const Status status =
      executor->listen({"127.0.0.1", 0}, Purpose::kControl, [](auto) {}, listener);
  if (!status.ok()) return {false, status.ToString() + "; try: ip link set lo up"};
  return unless(tryDevice(*fabric->device(), "soft0"), "--mode live, on the software device");
}

Finding rdmaDevices() {
  const auto verbs = Verbs::system();
  Finding finding;
  for (const std::string& name : verbs->deviceNames()) {
    const std::string obstacle = tryDevice(*verbs, name);
    finding.works |= obstacle.empty();
    finding.detail += finding.detail.empty() ? name : ", " + name;
    if (!obstacle.empty()) finding.detail += " (" + obstacle + ")";
  }
  if (finding.detail.empty()) {
    return {false,
            "libibverbs finds none; a card needs Debian's ibverbs-providers, and without "
            "one, ci/softroce COMMAND has two"};
  }
  if (rlimit locked{};
      getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY) {
    finding.detail +=
        fmt::format("; only root may register over {} KiB: raise ulimit -l", locked.rlim_cur >> 10);
  }
  return finding;
}

Finding gpu() {
  Cuda::Device device;
  const Status status = Cuda::system()->describe(0, device);
  if (!status.ok()) return {false, status.message() + "; without a GPU, --soft-gpu stands in"};
  return {true, fmt::format("cuda:0 at {}, for \"memory: cuda\" and ci/gpu", device.bus_id)};
}

template <netns::Fault::Effect effect>
Finding kernelFault() {
  if (!netns::obstacle().empty()) return {false, "needs namespaces"};
  return unless(netns::obstacle(effect), "with --netns");
}

Finding program(const std::string& name, const std::string& use, const std::string& remedy) {
  if (harness::findOnPath(name)) return {true, use};
  return {false, fmt::format("no {} on PATH; {}", name, remedy)};
}

struct Probe {
  std::string_view name;
  Finding (*run)();
};

constexpr Probe kProbes[] = {
    {"simulation", simulation},
    {"live processes", liveProcesses},
    {"RDMA devices", rdmaDevices},
    {"file segments",
     [] { return unless(live::whyNoIoUring(), "openSegment(\"file://...\"), on io_uring"); }},
    {"namespaces", [] { return unless(netns::obstacle(), "--netns"); }},
    {"kernel partition", kernelFault<netns::Fault::kPartition>},
    {"kernel throttle", kernelFault<netns::Fault::kThrottle>},
    {"kernel delay, loss", kernelFault<netns::Fault::kDelay>},
    {"GPU", gpu},
    {"Soft-RoCE in QEMU",
     [] {
       return program("qemu-system-x86_64", "ci/softroce COMMAND", "run ci/install softroce");
     }},
    {"sanitizer builds",
     [] { return program("clang++-19", "ci/test asan, ci/test tsan", "run ci/install clang"); }},
    {"nodes through ssh",
     [] { return program("ssh", "--launcher", "install Debian's openssh-client"); }},
};

int doctor(const Arguments& /*arguments*/) {
  for (const Probe& probe : kProbes) {
    Finding finding;
    try {
      finding = probe.run();
    } catch (const std::system_error& error) {
      finding.detail = error.what();
    }
    print(stdout, fmt::format("{:<3}  {:<18}  {}\n", finding.works ? "yes" : "no", probe.name,
                              finding.detail));
  }
  return kExitPassed;
}

}  // namespace

Command doctorCommand() {
  return {.name = "doctor",
          .help = "Say what this machine can run, and how to get the rest.",
          .run = doctor};
}

}  // namespace moonquake::cli
