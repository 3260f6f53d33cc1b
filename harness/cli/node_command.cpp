#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "harness/cli/build_info.h"
#include "harness/cli/subcommand.h"
#include "harness/live/remote_node_launcher.h"

namespace moonquake::cli {
namespace {

int serveNode(const CommandArguments& /*arguments*/) {
  if (isatty(STDIN_FILENO) != 0) {
    throw UsageError("node is started by `run --launcher`, and speaks on pipes, not on a terminal");
  }
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  const char* address = std::getenv("MOONQUAKE_ADDRESS");
  live::runAgent(versionLine(), address != nullptr ? address : host.data());
  return kExitPassed;
}

}  // namespace

Subcommand nodeCommand() {
  return {.name = "node",
          .help = "Run one node of a live run. `run --launcher` starts this command.",
          .run = serveNode};
}

}  // namespace moonquake::cli
