#include "harness/live/node_process.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <stdexcept>

#include "harness/live/node/node_rpc_server.h"
#include "harness/process/child_exit.h"
#include "harness/process/folder.h"
#include "harness/process/stack_traces.h"

namespace moonquake::live {
namespace {

/// Those above standard error, each with what it is: "socket:[1234]".
std::map<int, std::string> openDescriptors() {
  std::map<int, std::string> descriptors;
  for (const int fd : harness::numbersIn("/proc/self/fd")) {
    std::array<char, 256> target{};
    const std::string path = fmt::format("/proc/self/fd/{}", fd);
    // That of the listing itself is closed by now.
    if (fd > STDERR_FILENO && readlink(path.c_str(), target.data(), target.size() - 1) > 0) {
      descriptors[fd] = target.data();
    }
  }
  return descriptors;
}

Rig makeRig(const Boot& boot, Uplink& uplink, const Inheritance& inheritance) {
  try {
    return {boot, uplink, inheritance};
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "{}\n", error.what());
    _exit(kNoRigStatus);
  }
}

}  // namespace

void beNode(const Boot& boot, const Inheritance& inheritance, int main, int answers) noexcept {
  // Away from the terminal's signals: `fg` would thaw a frozen node.
  setpgid(0, 0);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  harness::printStacksOnSignals();
  // An engine that took a peer's address for its own would otherwise get away with it.
  for (const auto memory : boot.foreign_memory) mprotect(memory.data(), memory.size(), PROT_READ);
  if (inheritance.before_threads) inheritance.before_threads();
  // Only now: that may have closed one, whose number will be used again.
  const auto inherited = openDescriptors();

  Uplink uplink(main, answers);
  {
    Rig rig = makeRig(boot, uplink, inheritance);
    if (inheritance.before_engine) inheritance.before_engine();
    // They would keep other nodes' channels open.
    for (const auto& [fd, what] : inherited) {
      if (fd != main && fd != answers) close(fd);
    }
    EngineServer engine(rig, uplink, boot.threads);
    LibraryServer library(boot, rig, uplink);
    while (const auto call = uplink.nextCall()) {
      uplink.reply(*call, serve<NodeMethods>(*call, engine, library, rig, rig.network()));
    }
  }

  int status = 0;
  for (const auto& [fd, what] : openDescriptors()) {
    // NVIDIA's driver keeps descriptors of several kinds until the process ends.
    if (fd == main || fd == answers || boot.gpu == GpuKind::kReal) continue;
    fmt::print(stderr, "descriptor {} is still open: {}\n", fd, what);
    status = kDescriptorsLeftStatus;
  }
  _exit(harness::heapLeaks() ? harness::kLeakedStatus : status);
}

}  // namespace moonquake::live
