#include "harness/exec/supervised_processes.h"

#include <fmt/core.h>
#include <moonquake/env.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "faultproxy/soft_rdma/fabric/abstract_socket_address.h"
#include "harness/process/file_io.h"

namespace moonquake::exec {
namespace {

constexpr Duration kCallTimeoutAfterExit = std::chrono::seconds(1);

void receiveFrom(SupervisedProcess& process) {
  if (process.client && process.input.receive()) {
    while (auto frame = process.input.nextFrame()) process.client->handle(std::move(*frame));
    if (!process.input.corrupt()) return;
  }
  process.main_socket = {};
  process.reply_socket = {};
}

}  // namespace

SupervisedProcesses::SupervisedProcesses(Dispatch dispatch)
    : dispatch_(std::move(dispatch)),
      name_(fmt::format("moonquake/exec/{:016x}", Env::system()->random())),
      listen_socket_(harness::checkFd(
          socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket")) {
  const soft::AbstractSocketAddress address(name_);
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
  const bool any_event = pollSockets(child, timeout);
  std::erase_if(processes_, [](const auto& entry) { return !entry.second.main_socket; });
  return any_event;
}

std::optional<std::string> SupervisedProcesses::call(CommandProcess& child,
                                                     SupervisedProcess& process,
                                                     const rpc::Frame& frame) {
  process.client->startCall(frame);
  // Upcalls are handled during the wait, since the call may need a lock that a thread holds while
  // it waits for the reply to its query.
  for (std::optional<TimePoint> deadline; process.main_socket;) {
    const TimePoint now = Env::system()->now();
    if (child.ended() && !deadline) deadline = now + kCallTimeoutAfterExit;
    pollSockets(child, deadline ? std::optional(*deadline - now) : std::nullopt);
    if (auto reply = process.client->takeReply()) return reply;
    if (deadline && now >= *deadline) break;
  }
  process.has_faults = false;
  return std::nullopt;
}

void SupervisedProcesses::resumePausedThreads() {
  for (auto& [id, process] : processes_) {
    if (process.client) process.client->resumePausedThreads();
  }
}

bool SupervisedProcesses::pollSockets(CommandProcess& child, std::optional<Duration> timeout) {
  std::vector<pollfd> fds = {{child.ended() ? -1 : child.fd(), POLLIN},
                             {listen_socket_.fd(), POLLIN}};
  for (const auto& [id, process] : processes_) {
    // Until a process can be answered, only its exit is of interest, which poll always reports.
    pollfd& polled = fds.emplace_back(pollfd{process.main_socket.fd()});
    if (process.client) polled.events = POLLIN;
  }
  const std::int64_t nanoseconds = std::max<std::int64_t>(0, timeout.value_or(Duration(0)).count());
  const timespec timeout_spec{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  if (ppoll(fds.data(), fds.size(), timeout ? &timeout_spec : nullptr, nullptr) <= 0) return false;

  auto polled = fds.begin() + 2;
  for (auto& [id, process] : processes_) {
    if ((polled++)->revents != 0) receiveFrom(process);
  }
  if (fds[1].revents != 0) accept();
  if (fds[0].revents != 0) child.handleSignals();
  return true;
}

void SupervisedProcesses::accept() {
  const int accepted = accept4(listen_socket_.fd(), nullptr, nullptr, SOCK_CLOEXEC);
  if (accepted < 0 && (errno == EAGAIN || errno == ECONNABORTED)) return;
  FileDescriptor socket =
      harness::checkFd(accepted, "cannot accept one more of the program's processes");
  const std::optional<pid_t> pid = soft::peerPidIfSameUser(accepted);
  if (!pid) return;

  const auto half_connected = std::ranges::find_if(processes_, [&](const auto& entry) {
    return entry.second.pid == *pid && entry.second.main_socket && !entry.second.client;
  });
  if (half_connected == processes_.end()) {
    const std::uint64_t id = ++last_id_;
    processes_.emplace(id,
                       SupervisedProcess{.id = id, .pid = *pid, .main_socket = std::move(socket)});
    return;
  }
  SupervisedProcess& process = half_connected->second;
  process.reply_socket = std::move(socket);
  process.client.emplace(
      [this, &process](const rpc::Frame& upcall) { return dispatch_(process, upcall); },
      [&process](const rpc::Frame& frame) {
        const bool is_call = frame.kind == rpc::Frame::Kind::kCall;
        rpc::Socket((is_call ? process.main_socket : process.reply_socket).fd()).send(frame);
      });
}

}  // namespace moonquake::exec
