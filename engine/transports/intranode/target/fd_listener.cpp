#include "engine/transports/intranode/target/fd_listener.h"

#include <fmt/core.h>

#include "engine/platform/os/unix_socket.h"

namespace moonquake::intranode {
namespace {

constexpr std::size_t kMaxPendingConnections = 128;

}  // namespace

FdListener::FdListener(Env& env, Executor& executor, Duration timeout)
    : env_(env), timeout_(timeout), timer_(executor.makeTimer([this] { closeTimedOut(); })) {}

Status FdListener::open() {
  address_.scope = os::unixSocketScope();
  if (address_.scope.empty()) return Status::Unavailable("/proc does not say which host this is");
  address_.name = fmt::format("moonquake-{:016x}", env_.random());
  return os::listenUnix(address_.name, listener_);
}

void FdListener::readTicket(PendingConnection& pending) {
  AttachTicket ticket;
  if (!pending.ticket &&
      os::receiveHello(pending.socket, std::as_writable_bytes(std::span(ticket)))) {
    pending.ticket = ticket;
  }
}

void FdListener::acceptPending() { acceptUntil(nullptr); }

os::Socket FdListener::take(const AttachTicket& ticket) {
  for (PendingConnection& pending : pending_) {
    readTicket(pending);
    if (pending.ticket != ticket) continue;
    os::Socket socket = std::move(pending.socket);
    std::erase_if(pending_, [](const PendingConnection& each) { return !each.socket; });
    return socket;
  }
  return acceptUntil(&ticket);
}

os::Socket FdListener::acceptUntil(const AttachTicket* ticket) {
  for (int count = 0; count < SOMAXCONN; ++count) {
    PendingConnection pending{os::acceptUnix(listener_), env_.now() + timeout_};
    if (!pending.socket) break;
    readTicket(pending);
    if (ticket != nullptr && pending.ticket == *ticket) return std::move(pending.socket);
    if (pending_.size() == kMaxPendingConnections) pending_.pop_front();
    pending_.push_back(std::move(pending));
    timer_->arm(pending_.front().deadline);
  }
  return os::Socket();
}

void FdListener::closeTimedOut() {
  const TimePoint now = env_.now();
  while (!pending_.empty() && pending_.front().deadline <= now) pending_.pop_front();
  if (!pending_.empty()) timer_->arm(pending_.front().deadline);
}

}  // namespace moonquake::intranode
