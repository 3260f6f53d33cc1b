#include "harness/exec/supervised_processes.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace moonquake::exec {
namespace {

constexpr Duration kCommandTimeoutAfterExit = std::chrono::seconds(1);

}  // namespace

SupervisedProcesses::SupervisedProcesses(const preload::ProcessSetup& setup, ReportHandler handler)
    : setup_(setup),
      handler_(std::move(handler)),
      name_(fmt::format("moonquake/exec/{:016x}", Env::system()->random())),
      listen_socket_(harness::checkFd(
          socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket")) {
  const preload::AbstractSocketAddress address(name_);
  if (bind(listen_socket_.fd(), address.get(), address.size) != 0 ||
      ::listen(listen_socket_.fd(), SOMAXCONN) != 0) {
    harness::throwErrno("cannot listen for the program's processes");
  }
}

SupervisedProcess* SupervisedProcesses::find(std::uint64_t id) {
  const auto entry = processes_.find(id);
  return entry == processes_.end() ? nullptr : &entry->second;
}

bool SupervisedProcesses::pollOnce(CommandProcess& child, std::optional<Duration> timeout) {
  const PollResult result = pollSockets(child, timeout, -1);
  std::erase_if(processes_, [](const auto& entry) { return !entry.second.report_socket; });
  return result.any_event;
}

preload::ExecReply SupervisedProcesses::sendCommand(CommandProcess& child,
                                                    SupervisedProcess& process,
                                                    const preload::SupervisorCommand& command) {
  if (!process.command_socket) return {};
  const int socket = process.command_socket->fd();
  bool alive = preload::sendMessage(socket, command);
  // Reports are handled during the wait, since the command may need a lock that a thread holds
  // while it waits for a reply to its query.
  for (std::optional<TimePoint> deadline; alive;) {
    const TimePoint now = Env::system()->now();
    if (child.ended() && !deadline) deadline = now + kCommandTimeoutAfterExit;
    if (pollSockets(child, deadline ? std::optional(*deadline - now) : std::nullopt, socket)
            .has_reply)
      break;
    alive = !deadline || now < *deadline;
  }
  preload::ExecReply reply;
  if (!alive || !preload::receiveMessage(socket, reply)) process.command_socket.reset();
  return reply;
}

void SupervisedProcesses::sendReply(const SupervisedProcess& process,
                                    const preload::ExecReply& reply) {
  if (process.report_socket) preload::sendMessage(process.report_socket->fd(), reply);
}

SupervisedProcesses::PollResult SupervisedProcesses::pollSockets(CommandProcess& child,
                                                                 std::optional<Duration> timeout,
                                                                 int reply_fd) {
  std::vector<pollfd> fds = {
      {reply_fd, POLLIN}, {child.ended() ? -1 : child.fd(), POLLIN}, {listen_socket_.fd(), POLLIN}};
  for (const auto& [id, process] : processes_) {
    fds.push_back({process.report_socket ? process.report_socket->fd() : -1, POLLIN});
  }
  const std::int64_t nanoseconds = std::max<std::int64_t>(0, timeout.value_or(Duration(0)).count());
  const timespec timeout_spec{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  if (ppoll(fds.data(), fds.size(), timeout ? &timeout_spec : nullptr, nullptr) <= 0) return {};

  // The newest socket is read first: a process says hello on its command socket before it reports
  // on its first socket that it is ready.
  auto polled = fds.rbegin();
  std::for_each(processes_.rbegin(), processes_.rend(), [&](auto& entry) {
    if ((polled++)->revents != 0) readReport(entry.second);
  });
  if (fds[2].revents != 0) accept();
  if (fds[1].revents != 0) child.handleSignals();
  return {.any_event = true, .has_reply = fds[0].revents != 0};
}

void SupervisedProcesses::accept() {
  const int accepted = accept4(listen_socket_.fd(), nullptr, nullptr, SOCK_CLOEXEC);
  if (accepted < 0 && (errno == EAGAIN || errno == ECONNABORTED)) return;
  FileDescriptor socket =
      harness::checkFd(accepted, "cannot accept one more of the program's processes");
  const std::optional<pid_t> pid = preload::peerPidIfSameUser(accepted);
  if (!pid) return;
  ++setup_.process;
  preload::sendMessage(accepted, setup_);
  processes_[setup_.process] = {
      .id = setup_.process, .pid = *pid, .report_socket = std::move(socket)};
}

void SupervisedProcesses::readReport(SupervisedProcess& process) {
  preload::ProcessReport report;
  if (!preload::receiveMessage(process.report_socket->fd(), report))
    return process.report_socket.reset();
  if (const auto* hello = std::get_if<preload::CommandSocketHello>(&report)) {
    if (SupervisedProcess* owner = find(hello->process))
      owner->command_socket = std::move(process.report_socket);
    return process.report_socket.reset();
  }
  if (const auto* ready = std::get_if<preload::ReadyReport>(&report))
    process.program = ready->program.str();
  handler_(process, report);
}

}  // namespace moonquake::exec
