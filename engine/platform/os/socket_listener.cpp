#include "engine/platform/os/socket_listener.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <utility>

#include "engine/platform/os/socket_stream.h"
#include "engine/util/text/errno_text.h"

namespace moonquake::os {
namespace {

constexpr Duration kPauseWhenStarved = std::chrono::milliseconds(50);

class SocketListener final : public Listener {
 public:
  SocketListener(EventLoop& loop, Env& env) : loop_(loop), env_(env) {}

  /// Returns an errno or 0.
  int open(const SocketAddress& address, AcceptHandler on_accept) {
    socket_ = Socket::open(address);
    if (!socket_ || bind(socket_.fd(), address.get(), address.size()) != 0 ||
        ::listen(socket_.fd(), SOMAXCONN) != 0) {
      return errno;
    }
    readiness_ = loop_.track(socket_.fd(), [this, on_accept = std::move(on_accept)] {
      if (Socket accepted = acceptOne()) on_accept(adoptStream(loop_, std::move(accepted)));
    });
    if (!readiness_) return errno;
    port_ = SocketAddress::localTo(socket_.fd()).port();
    pause_ = loop_.makeTimer([this] { readiness_->awaitReadable(); });
    readiness_->awaitReadable();
    return 0;
  }

  std::uint16_t port() const override { return port_; }
  std::string boundHost() const override { return SocketAddress::localTo(socket_.fd()).host(); }

 private:
  // One at a time, because the handler may destroy the listener.
  Socket acceptOne() {
    Socket accepted(
        [this] { return accept4(socket_.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (accepted || errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) {
      starved_ = false;
      readiness_->awaitReadable();
      return accepted;
    }
    // For want of a descriptor or of memory the connection stays queued, and the socket readable.
    if (const int error = errno; !std::exchange(starved_, true)) {
      env_.log(LogLevel::kWarning, fmt::format("cannot accept connections on port {} for now: {}",
                                               port_, errorText(error)));
    }
    pause_->arm(env_.now() + kPauseWhenStarved);
    return accepted;
  }

  EventLoop& loop_;
  Env& env_;
  Socket socket_;
  std::unique_ptr<Readiness> readiness_;
  std::unique_ptr<Timer> pause_;
  std::uint16_t port_ = 0;
  bool starved_ = false;
};

}  // namespace

Status listenOn(EventLoop& loop, Env& env, const Address& address,
                const std::vector<SocketAddress>& candidates, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) {
  std::string why = "no host has that name";
  for (const SocketAddress& candidate : candidates) {
    auto made = std::make_unique<SocketListener>(loop, env);
    const int error = made->open(candidate.withPort(address.port), on_accept);
    if (error == 0) {
      listener = std::move(made);
      return Status::OK();
    }
    why = errorText(error);
    // Were a taken port passed over, two engines could listen under one name.
    if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT) break;
  }
  return Status::Unavailable(
      fmt::format("cannot listen at {}:{}: {}", address.host, address.port, why));
}

}  // namespace moonquake::os
