#include "harness/live/node_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <thread>
#include <utility>

#include "engine/util/wait_timer.h"
#include "faultproxy/rpc/server.h"
#include "harness/live/library/socket_interposer.h"
#include "harness/lockstep/lockstep.h"
#include "harness/process/child_exit.h"
#include "harness/process/posix_util.h"
#include "harness/process/stack_traces.h"
#include "harness/sim/named_random.h"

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

int moveToLowestNumber(int fd) {
  const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (moved < 0) return fd;
  close(fd);
  return moved;
}

/// A library may leave the closing of its sockets to a thread that outlives its engine.
void awaitClosedSockets() {
  constexpr Duration kTimeout = std::chrono::seconds(2);
  const auto any_open = [] {
    return std::ranges::any_of(harness::numericEntries("/proc/self/fd"),
                               [](int fd) { return boundAddress(fd).has_value(); });
  };
  for (SuspendTolerantStopwatch timer; any_open() && timer.elapsed() < kTimeout;) usleep(10'000);
}

std::string describeEnds(int fd) {
  const auto describe = [](std::string_view word, const std::optional<Address>& end) {
    return end ? fmt::format(" {} {}:{}", word, end->host, end->port) : "";
  };
  return describe("at", boundAddress(fd)) + describe("to", peerAddress(fd));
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

void closeAll(const std::map<int, std::string>& descriptors) {
  for (const auto& [fd, what] : descriptors) close(fd);
}

[[noreturn]] void serveAndExit(const LiveNodeConfig& node_config, const NodeForkHooks& fork_hooks,
                               int main_socket, int reply_socket,
                               const std::map<int, std::string>& inherited) {
  rpc::Server rpc(main_socket, reply_socket);
  {
    NodeRuntime runtime = makeRuntimeOrExit(node_config, rpc, fork_hooks);
    if (fork_hooks.before_engine) fork_hooks.before_engine();
    closeAll(inherited);
    EngineServer engine(node_config, runtime, rpc);
    LibraryServer library(node_config, runtime, rpc);
    const auto serve = [&] {
      while (rpc.serveCall<NodeRpcMethods>(engine, library, runtime, runtime.faultAgent(),
                                           runtime.streams())) {
      }
    };
    // A library may keep connections for each thread that has called it, until that thread ends.
    if (node_config.library.path.empty()) {
      serve();
    } else {
      std::thread(serve).join();
    }
  }

  if (!node_config.library.path.empty()) awaitClosedSockets();
  int status = 0;
  for (const auto& [fd, what] : openDescriptors()) {
    // NVIDIA's driver keeps descriptors of several kinds until the process ends.
    if (fd == main_socket || fd == reply_socket || node_config.gpu == GpuKind::kReal) continue;
    // So may a library, but no sockets. `countDescriptorsLostPerEngine` judges the others.
    if (!node_config.library.path.empty() && !boundAddress(fd)) continue;
    fmt::print(stderr, "descriptor {} is still open: {}{}\n", fd, what, describeEnds(fd));
    status = kFdLeakStatus;
  }
  _exit(harness::reportHeapLeaks() ? harness::kLeakedStatus : status);
}

}  // namespace

void runNodeProcess(const LiveNodeConfig& node_config, const NodeForkHooks& fork_hooks,
                    int main_socket, int reply_socket) noexcept {
  lockstep::reseed(
      sim::namedRandom(node_config.seed, std::to_string(node_config.incarnation)).next());
  // The node leaves the terminal's process group, since `fg` would thaw a frozen node.
  setpgid(0, 0);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  {
    const lockstep::Unobserved unobserved;  // It loads the unwinder, unless the harness has.
    harness::printStacksOnSignals();
  }
  lockstep::nameProcess(node_config.hosts[node_config.node].name);
  // Other nodes' slots become read-only. An engine that mistook a peer's address for a local one
  // would otherwise go unnoticed.
  for (const auto memory : node_config.foreign_memory)
    mprotect(memory.data(), memory.size(), PROT_READ);
  if (fork_hooks.before_threads) fork_hooks.before_threads();
  // This must follow the hook, which may have closed a descriptor whose number will be reused.
  auto inherited = openDescriptors();
  inherited.erase(main_socket);
  inherited.erase(reply_socket);
  // Inherited descriptors would keep other nodes' RPC sockets open. In lockstep no hook needs them,
  // so they go first, and the numbers of the node's own do not depend on what the command has open.
  if (node_config.in_lockstep) {
    closeAll(std::exchange(inherited, {}));
    main_socket = moveToLowestNumber(main_socket);
    reply_socket = moveToLowestNumber(reply_socket);
  }

  const auto serve = [&] {
    serveAndExit(node_config, fork_hooks, main_socket, reply_socket, inherited);
  };
  // A new thread has a stack and a heap of its own, whose addresses do not depend on what the
  // harness has done. The order of pointers can decide what a program does.
  if (node_config.in_lockstep) {
    lockstep::normalizeInheritedTables();
    std::thread(serve).join();
  } else {
    serve();
  }
  std::abort();
}

}  // namespace moonquake::live
