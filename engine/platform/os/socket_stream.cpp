#include "engine/platform/os/socket_stream.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "engine/platform/os/checked_io.h"
#include "engine/platform/os/socket_policy.h"
#include "engine/util/text/errno_text.h"

namespace moonquake::os {
namespace {

// A msghdr over a list of buffers. Those that do not fit are left for the next call, as after any
// short read or write.
class IovecMessage {
 public:
  template <typename Byte>
  explicit IovecMessage(std::span<const std::span<Byte>> buffers) {
    header_.msg_iov = parts_.data();
    for (const std::span<Byte> buffer : buffers) {
      if (header_.msg_iovlen == parts_.size()) break;
      if (buffer.empty()) continue;
      parts_[header_.msg_iovlen++] = {const_cast<std::byte*>(buffer.data()), buffer.size()};
    }
  }

  msghdr* header() { return &header_; }

 private:
  std::array<iovec, 512> parts_;
  msghdr header_{};
};

class SocketStream final : public Stream {
 public:
  explicit SocketStream(EventLoop& loop) : loop_(loop) {}

  void adopt(Socket socket) { error_ = setSocket(std::move(socket)); }

  void connect(const Address& address, Purpose purpose) {
    reset_on_close_ = purpose == Purpose::kData;
    connecting_ = true;
    candidates_ = parseAddress(address);
    if (!candidates_.empty()) return tryNextAddress(0);
    lookup_ = loop_.resolve(address, [this](std::vector<SocketAddress> found) {
      candidates_ = std::move(found);
      tryNextAddress(ENXIO);
      if (!connecting_) wake();
    });
  }

  void setHandler(Closure on_ready) override {
    handler_ = on_ready ? std::make_shared<Closure>(std::move(on_ready)) : nullptr;
    if (!wakeup_pending_) return;
    loop_.post([this, handler = std::weak_ptr(handler_)] {
      if (!handler.expired()) wake();
    });
  }

  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    if (connecting_ || error_ != 0) return {.error = error_};
    return toReadResult(recvmsg(socket_.fd(), IovecMessage(buffers).header(), 0));
  }

  IoResult readIf(std::span<const std::span<std::byte>> buffers,
                  const std::function<bool()>& allowed) override {
    if (connecting_ || error_ != 0) return {.error = error_};
    const std::optional<ssize_t> bytes =
        receiveIf(socket_.fd(), IovecMessage(buffers).header(), allowed);
    return bytes ? toReadResult(*bytes) : IoResult{};
  }

  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    if (connecting_ || error_ != 0) return {.error = error_};
    const ssize_t bytes = sendmsg(socket_.fd(), IovecMessage(buffers).header(), MSG_NOSIGNAL);
    return toIoResult(bytes, &ReadinessWatch::awaitWritable);
  }

 private:
  IoResult toReadResult(ssize_t bytes) {
    if (bytes == 0) return {.error = error_ = EPIPE};
    return toIoResult(bytes, &ReadinessWatch::awaitReadable);
  }

  IoResult toIoResult(ssize_t bytes, void (ReadinessWatch::*await)()) {
    if (bytes >= 0) return {.bytes = static_cast<std::size_t>(bytes)};
    if (errno != EAGAIN && errno != EINTR) return {.error = error_ = errno};
    (*readiness_.*await)();
    return {};
  }

  // Replaces the socket. Returns an errno or 0.
  int setSocket(Socket socket) {
    readiness_.reset();
    socket_ = std::move(socket);
    readiness_ = loop_.watchReadiness(socket_.fd(), [this] {
      if (connecting_) finishConnect();
      if (!connecting_) wake();
    });
    return readiness_ ? 0 : errno;
  }

  void tryNextAddress(int last_error) {
    // A refused connection says more about the peer than, say, a missing route to its other
    // address.
    refused_ = refused_ || last_error == ECONNREFUSED;
    if (tried_ == candidates_.size()) {
      connecting_ = false;
      error_ = refused_ ? ECONNREFUSED : last_error;
    } else if (const int error = startConnect(candidates_[tried_++]); error != 0) {
      tryNextAddress(error);
    }
  }

  int startConnect(const SocketAddress& address) {
    Socket socket = Socket::open(address);
    if (!socket || (reset_on_close_ && !socket.resetOnClose())) return errno;
    if (::connect(socket.fd(), address.get(), address.size()) != 0 && errno != EINPROGRESS) {
      return errno;
    }
    const int error = setSocket(std::move(socket));
    if (error == 0) readiness_->awaitWritable();
    return error;
  }

  void finishConnect() {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket_.fd(), SOL_SOCKET, SO_ERROR, &error, &size);
    // When connecting to a free port on this host, the kernel may pick that same port as the
    // source, and TCP then connects the socket to itself.
    if (error == 0 && SocketAddress::localAddressOf(socket_.fd()) == candidates_[tried_ - 1]) {
      error = ECONNREFUSED;
    }
    if (error != 0) return tryNextAddress(error);
    connecting_ = false;
  }

  void wake() {
    const std::shared_ptr<Closure> handler = handler_;  // The handler may destroy this stream.
    wakeup_pending_ = !handler;
    if (handler) (*handler)();
  }

  EventLoop& loop_;
  Socket socket_;
  std::unique_ptr<ReadinessWatch> readiness_;
  std::shared_ptr<Closure> handler_;
  bool wakeup_pending_ = false;  ///< A wakeup came while no handler was set.
  int error_ = 0;

  bool connecting_ = false;
  bool reset_on_close_ = false;
  std::unique_ptr<Watch> lookup_;
  std::vector<SocketAddress> candidates_;
  std::size_t tried_ = 0;
  bool refused_ = false;
};

}  // namespace

std::unique_ptr<Stream> connectStream(EventLoop& loop, const Address& address, Purpose purpose) {
  auto stream = std::make_unique<SocketStream>(loop);
  stream->connect(address, purpose);
  return stream;
}

std::unique_ptr<Stream> adoptStream(EventLoop& loop, Socket socket) {
  auto stream = std::make_unique<SocketStream>(loop);
  stream->adopt(std::move(socket));
  return stream;
}

namespace {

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
    readiness_ = loop_.watchReadiness(socket_.fd(), [this, on_accept = std::move(on_accept)] {
      if (Socket accepted = acceptOne()) on_accept(adoptStream(loop_, std::move(accepted)));
    });
    if (!readiness_) return errno;
    port_ = SocketAddress::localAddressOf(socket_.fd()).port();
    backoff_timer_ = loop_.makeTimer([this] { readiness_->awaitReadable(); });
    readiness_->awaitReadable();
    return 0;
  }

  std::uint16_t port() const override { return port_; }
  std::string boundHost() const override {
    return SocketAddress::localAddressOf(socket_.fd()).host();
  }

 private:
  // This accepts one connection at a time, because the handler may destroy the listener.
  Socket acceptOne() {
    Socket accepted(
        [this] { return accept4(socket_.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (accepted || !acceptMustBackOff(errno)) {
      out_of_resources_ = false;
      readiness_->awaitReadable();
      return accepted;
    }
    if (const int error = errno; !std::exchange(out_of_resources_, true)) {
      env_.log(LogLevel::kWarning, fmt::format("cannot accept connections on port {} for now: {}",
                                               port_, errorText(error)));
    }
    backoff_timer_->arm(env_.now() + kAcceptBackoff);
    return accepted;
  }

  EventLoop& loop_;
  Env& env_;
  Socket socket_;
  std::unique_ptr<ReadinessWatch> readiness_;
  std::unique_ptr<Timer> backoff_timer_;
  std::uint16_t port_ = 0;
  bool out_of_resources_ = false;
};

}  // namespace

Status listenOn(EventLoop& loop, Env& env, const Address& address,
                const std::vector<SocketAddress>& candidates, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) {
  std::string why = "no host has that name";
  for (const SocketAddress& candidate : candidates) {
    auto created = std::make_unique<SocketListener>(loop, env);
    const int error = created->open(candidate.withPort(address.port), on_accept);
    if (error == 0) {
      listener = std::move(created);
      return Status::OK();
    }
    why = errorText(error);
    // If a port in use were skipped, two engines could listen under one name.
    if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT) break;
  }
  return Status::Unavailable(
      fmt::format("cannot listen at {}:{}: {}", address.host, address.port, why));
}

}  // namespace moonquake::os
