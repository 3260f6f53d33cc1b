#include "harness/live/node_process.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <stdexcept>

#include "faultproxy/rpc/server.h"
#include "harness/process/child_exit.h"
#include "harness/process/posix_util.h"
#include "harness/process/stack_traces.h"

namespace moonquake::live {
namespace {

/// Returns each descriptor above standard error, with its target, such as "socket:[1234]".
std::map<int, std::string> openDescriptors() {
  std::map<int, std::string> descriptors;
  for (const int fd : harness::numericEntries("/proc/self/fd")) {
    std::array<char, 256> target{};
    const std::string path = fmt::format("/proc/self/fd/{}", fd);
    // The descriptor that listed the folder is closed by now, so `readlink` fails for it.
    if (fd > STDERR_FILENO && readlink(path.c_str(), target.data(), target.size() - 1) > 0) {
      descriptors[fd] = target.data();
    }
  }
  return descriptors;
}

NodeRuntime makeRuntimeOrExit(const LiveNodeConfig& node_config, rpc::Server& rpc,
                              const NodeForkHooks& fork_hooks) {
  try {
    return {node_config, rpc, fork_hooks};
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "{}\n", error.what());
    _exit(kSetupFailedStatus);
  }
}

}  // namespace

void runNodeProcess(const LiveNodeConfig& node_config, const NodeForkHooks& fork_hooks,
                    int main_socket, int reply_socket) noexcept {
  // The node leaves the terminal's process group, since `fg` would thaw a frozen node.
  setpgid(0, 0);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  harness::printStacksOnSignals();
  // Other nodes' slots become read-only. An engine that mistook a peer's address for a local one
  // would otherwise go unnoticed.
  for (const auto memory : node_config.foreign_memory)
    mprotect(memory.data(), memory.size(), PROT_READ);
  if (fork_hooks.before_threads) fork_hooks.before_threads();
  // This must follow the hook, which may have closed a descriptor whose number will be reused.
  const auto inherited = openDescriptors();

  rpc::Server rpc(main_socket, reply_socket);
  {
    NodeRuntime runtime = makeRuntimeOrExit(node_config, rpc, fork_hooks);
    if (fork_hooks.before_engine) fork_hooks.before_engine();
    // Inherited descriptors would keep other nodes' RPC sockets open.
    for (const auto& [fd, what] : inherited) {
      if (fd != main_socket && fd != reply_socket) close(fd);
    }
    EngineServer engine(runtime, rpc, node_config.threads);
    LibraryServer library(node_config, runtime, rpc);
    while (rpc.serveCall<NodeRpcMethods>(engine, library, runtime, runtime.faultAgent(),
                                         runtime.streams())) {
    }
  }

  int status = 0;
  for (const auto& [fd, what] : openDescriptors()) {
    // NVIDIA's driver keeps descriptors of several kinds until the process ends.
    if (fd == main_socket || fd == reply_socket || node_config.gpu == GpuKind::kReal) continue;
    fmt::print(stderr, "descriptor {} is still open: {}\n", fd, what);
    status = kFdLeakStatus;
  }
  _exit(harness::reportHeapLeaks() ? harness::kLeakedStatus : status);
}

}  // namespace moonquake::live
