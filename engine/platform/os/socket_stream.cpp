#include "engine/platform/os/socket_stream.h"

#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <optional>
#include <utility>
#include <vector>

#include "engine/platform/os/checked_io.h"

namespace moonquake::os {
namespace {

// Buffers past the last that fits are left for the next call, as after any short read or write.
class Message {
 public:
  template <typename Byte>
  explicit Message(std::span<const std::span<Byte>> buffers) {
    header_.msg_iov = parts_.data();
    for (const std::span<Byte> buffer : buffers) {
      if (header_.msg_iovlen == parts_.size()) break;
      if (buffer.empty()) continue;
      parts_[header_.msg_iovlen++] = {const_cast<std::byte*>(buffer.data()), buffer.size()};
    }
  }

  msghdr* header() { return &header_; }

 private:
  std::array<iovec, 256> parts_;
  msghdr header_{};
};

class SocketStream final : public Stream {
 public:
  explicit SocketStream(EventLoop& loop) : loop_(loop) {}

  void adopt(Socket socket) { error_ = use(std::move(socket)); }

  void connect(const Address& address, Purpose purpose) {
    resets_ = purpose == Purpose::kData;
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
    if (!wakeup_owed_) return;
    loop_.post([this, handler = std::weak_ptr(handler_)] {
      if (!handler.expired()) wake();
    });
  }

  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    if (connecting_ || error_ != 0) return {.error = error_};
    return concludeRead(recvmsg(socket_.fd(), Message(buffers).header(), 0));
  }

  IoResult readIf(std::span<const std::span<std::byte>> buffers,
                  const std::function<bool()>& allowed) override {
    if (connecting_ || error_ != 0) return {.error = error_};
    const std::optional<ssize_t> bytes =
        receiveIf(socket_.fd(), Message(buffers).header(), allowed);
    return bytes ? concludeRead(*bytes) : IoResult{};
  }

  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    if (connecting_ || error_ != 0) return {.error = error_};
    const ssize_t bytes = sendmsg(socket_.fd(), Message(buffers).header(), MSG_NOSIGNAL);
    return conclude(bytes, &Readiness::awaitWritable);
  }

 private:
  IoResult concludeRead(ssize_t bytes) {
    if (bytes == 0) return {.error = error_ = EPIPE};
    return conclude(bytes, &Readiness::awaitReadable);
  }

  IoResult conclude(ssize_t bytes, void (Readiness::*await)()) {
    if (bytes >= 0) return {.bytes = static_cast<std::size_t>(bytes)};
    if (errno != EAGAIN && errno != EINTR) return {.error = error_ = errno};
    (*readiness_.*await)();
    return {};
  }

  // Replaces the socket. Returns an errno or 0.
  int use(Socket socket) {
    readiness_.reset();
    socket_ = std::move(socket);
    readiness_ = loop_.track(socket_.fd(), [this] {
      if (connecting_) finishAttempt();
      if (!connecting_) wake();
    });
    return readiness_ ? 0 : errno;
  }

  void tryNextAddress(int last_error) {
    // A refusal says more about the peer than, say, the lack of a route to its other address.
    refused_ = refused_ || last_error == ECONNREFUSED;
    if (tried_ == candidates_.size()) {
      connecting_ = false;
      error_ = refused_ ? ECONNREFUSED : last_error;
    } else if (const int error = beginAttempt(candidates_[tried_++]); error != 0) {
      tryNextAddress(error);
    }
  }

  int beginAttempt(const SocketAddress& address) {
    Socket socket = Socket::open(address);
    if (!socket || (resets_ && !socket.resetOnClose())) return errno;
    if (::connect(socket.fd(), address.get(), address.size()) != 0 && errno != EINPROGRESS) {
      return errno;
    }
    const int error = use(std::move(socket));
    if (error == 0) readiness_->awaitWritable();
    return error;
  }

  void finishAttempt() {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket_.fd(), SOL_SOCKET, SO_ERROR, &error, &size);
    // Dialling a free port on this host, the kernel may pick that very port to call from, and TCP
    // then connects the socket to itself.
    if (error == 0 && SocketAddress::localTo(socket_.fd()) == candidates_[tried_ - 1]) {
      error = ECONNREFUSED;
    }
    if (error != 0) return tryNextAddress(error);
    connecting_ = false;
  }

  void wake() {
    const std::shared_ptr<Closure> handler = handler_;  // It may destroy this stream.
    wakeup_owed_ = !handler;
    if (handler) (*handler)();
  }

  EventLoop& loop_;
  Socket socket_;
  std::unique_ptr<Readiness> readiness_;
  std::shared_ptr<Closure> handler_;
  bool wakeup_owed_ = false;  ///< To whichever handler comes next.
  int error_ = 0;

  bool connecting_ = false;
  bool resets_ = false;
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

}  // namespace moonquake::os
