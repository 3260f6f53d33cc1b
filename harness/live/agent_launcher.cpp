#include "harness/live/agent_launcher.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>
#include <utility>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "harness/live/node_host.h"
#include "harness/live/wait_timer.h"
#include "harness/process/reaper.h"

namespace moonquake::live {
namespace {

using harness::Descriptor;

// A login script may print anything before it.
constexpr std::string_view kGreeting = "\nthis is the agent of ";
constexpr std::size_t kErrorsCapacity = 1 << 20;
constexpr std::size_t kErrorsQuoted = 500;
constexpr Duration kTimeToLeave = std::chrono::seconds(5);

// Returns false once the harness has gone.
bool serveHarness(Channel& harness, Host& host, bool& node_gone) {
  if (!harness.receive()) return false;
  while (const auto frame = harness.take()) {
    if (frame->kind != Frame::Kind::kHostCall) {
      host.send(*frame);
      continue;
    }
    harness.send(
        {.kind = Frame::Kind::kReply, .id = frame->id, .body = serve<HostMethods>(*frame, host)});
    node_gone &= host.channel() != nullptr;
  }
  return true;
}

}  // namespace

Launcher::Launcher(std::string command, const std::string& program)
    : Launcher(std::move(command), program, Descriptor::socketPair()) {}

Launcher::Launcher(std::string command, const std::string& program,
                   std::pair<Descriptor, Descriptor> sockets)
    : command_(std::move(command)),
      socket_(std::move(sockets.first)),
      errors_(Descriptor::memory(kErrorsCapacity)),
      channel_(socket_.get()),
      pid_(harness::startKept({"/bin/sh", "-c", "exec " + command_ + " \"$1\" node", "sh", program},
                              sockets.second, errors_)) {}

Launcher::~Launcher() {
  shutdown(socket_.get(), SHUT_WR);
  for (Patience waiting; waiting.spent() < kTimeToLeave; usleep(1000)) {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
  }
  kill(pid_, SIGTERM);
  waitpid(pid_, nullptr, 0);
}

void Launcher::awaitAgent(std::string_view build, Duration patience) {
  for (Patience waiting; waiting.spent() < patience;) {
    if (!channel_.readable(Patience::kStep)) continue;
    if (!channel_.receive()) throw std::runtime_error(blame("ended without starting a node"));
    const auto theirs = channel_.takeLineAfter(kGreeting);
    if (!theirs) continue;
    if (*theirs == build) return;
    throw std::runtime_error(blame(theirs->ends_with('\r')
                                       ? "passes its output through a terminal, which changes bytes"
                                       : fmt::format("started {}, and this is {}; use one build",
                                                     text::quote(*theirs), build)));
  }
  throw std::runtime_error(blame("started no node in " + text::formatDuration(patience)));
}

std::string Launcher::blame(std::string_view what) const {
  const std::string errors = errors_.written();
  std::string_view last = text::trim(errors);
  if (last.size() > kErrorsQuoted) last.remove_prefix(last.size() - kErrorsQuoted);
  return fmt::format("the launcher {} {}{}{}", text::quote(command_), what,
                     last.empty() ? "" : "; it printed: ", last);
}

void beAgent(std::string_view build, const std::string& address) {
  Host host(address);
  fmt::print("{}{}\n", kGreeting, build);
  std::fflush(stdout);

  Channel harness(STDIN_FILENO, STDOUT_FILENO);
  for (bool node_gone = false;;) {
    Channel* node = host.channel();
    while (const auto frame = node != nullptr ? node->take() : std::nullopt) harness.send(*frame);

    std::array<pollfd, 2> inputs{
        {{.fd = harness.input(), .events = POLLIN},
         {.fd = node == nullptr || node_gone ? -1 : node->input(), .events = POLLIN}}};
    if (poll(inputs.data(), inputs.size(), -1) < 0) continue;
    if (inputs[1].revents != 0 && !node->receive()) {
      node_gone = true;
      harness.send({.kind = Frame::Kind::kGone});
    }
    if (inputs[0].revents != 0 && !serveHarness(harness, host, node_gone)) return;
  }
}

}  // namespace moonquake::live
