#include "engine/transports/intranode/target/fd_listener.h"

#include <fmt/core.h>

#include "engine/platform/os/unix_socket.h"

namespace moonquake::nearby {
namespace {

constexpr std::size_t kMaxCallers = 128;

}  // namespace

Door::Door(Env& env, Executor& executor, Duration patience)
    : env_(env), patience_(patience), timer_(executor.makeTimer([this] { expire(); })) {}

Status Door::open() {
  address_.realm = os::localSocketRealm();
  if (address_.realm.empty()) return Status::Unavailable("/proc does not say which host this is");
  address_.name = fmt::format("moonquake-{:016x}", env_.random());
  return os::listenLocally(address_.name, listener_);
}

void Door::hear(Caller& caller) {
  Ticket ticket;
  if (!caller.ticket &&
      os::receiveGreeting(caller.socket, std::as_writable_bytes(std::span(ticket)))) {
    caller.ticket = ticket;
  }
}

void Door::gather() { acceptUntil(nullptr); }

os::Socket Door::take(const Ticket& ticket) {
  for (Caller& caller : callers_) {
    hear(caller);
    if (caller.ticket != ticket) continue;
    os::Socket socket = std::move(caller.socket);
    std::erase_if(callers_, [](const Caller& each) { return !each.socket; });
    return socket;
  }
  return acceptUntil(&ticket);
}

os::Socket Door::acceptUntil(const Ticket* wanted) {
  for (int count = 0; count < SOMAXCONN; ++count) {
    Caller caller{os::acceptLocally(listener_), env_.now() + patience_};
    if (!caller.socket) break;
    hear(caller);
    if (wanted != nullptr && caller.ticket == *wanted) return std::move(caller.socket);
    if (callers_.size() == kMaxCallers) callers_.pop_front();
    callers_.push_back(std::move(caller));
    timer_->arm(callers_.front().deadline);
  }
  return os::Socket();
}

void Door::expire() {
  const TimePoint now = env_.now();
  while (!callers_.empty() && callers_.front().deadline <= now) callers_.pop_front();
  if (!callers_.empty()) timer_->arm(callers_.front().deadline);
}

}  // namespace moonquake::nearby
