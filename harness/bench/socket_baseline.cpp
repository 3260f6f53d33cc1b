// One blocking TCP connection between two processes, with a call for each request. A byte answers
// a batch of writes, or asks for a batch of reads.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "harness/bench/baseline.h"
#include "harness/bench/case_errors.h"
#include "harness/bench/worker_process.h"

namespace moonquake::bench {
namespace {

class BareSocket {
 public:
  explicit BareSocket(harness::Descriptor socket) : socket_(std::move(socket)) {
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  void send(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0) throw Broken("the bare socket closed");
      bytes = bytes.subspan(count);
    }
  }

  void receive(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = recv(socket_.get(), bytes.data(), bytes.size(), 0);
      if (count <= 0) throw Broken("the bare socket closed");
      bytes = bytes.subspan(count);
    }
  }

 private:
  harness::Descriptor socket_;
};

std::pair<BareSocket, BareSocket> connectOnLoopback() {
  const auto make = [] {
    return harness::Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "a socket");
  };
  const harness::Descriptor listener = make();
  harness::Descriptor caller = make();
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  if (bind(listener.get(), generic, length) != 0 || listen(listener.get(), 1) != 0 ||
      getsockname(listener.get(), generic, &length) != 0 ||
      connect(caller.get(), generic, length) != 0) {
    harness::throwErrno("cannot connect on loopback");
  }
  return {BareSocket(std::move(caller)),
          BareSocket({accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "a socket"})};
}

}  // namespace

Figures measureSocket(const Case& what, Duration time) {
  const Pages source(what.layout(), Role::kSource);
  const Pages destination(what.layout(), Role::kDestination);
  const std::vector<Layout::Move> moves = what.layout().moves();
  std::array<std::byte, 1> signal{};
  std::pair<BareSocket, BareSocket> ends = connectOnLoopback();

  const Child server([&](const Link&) {
    for (std::size_t next = 0;;) {
      if (!what.writes()) ends.second.receive(signal);
      for (std::uint64_t i = 0; i < what.batch; ++i) {
        const auto [from, to] = moves[next++ % moves.size()];
        what.writes() ? ends.second.receive(destination.at(to)) : ends.second.send(source.at(from));
      }
      if (what.writes()) ends.second.send(signal);
    }
  });
  // So that the server's death reads as the connection's end.
  std::optional(std::move(ends.second)).reset();

  const BareSocket& socket = ends.first;
  bool asked = false;
  const auto move = [&](std::uint64_t from, std::uint64_t to) {
    if (what.writes()) return socket.send(source.at(from));
    if (!std::exchange(asked, true)) socket.send(signal);
    socket.receive(destination.at(to));
  };
  const Figures figures = timeMoves(what, time, move, [&] {
    if (what.writes()) socket.receive(signal);
    asked = false;
  });
  destination.verify();
  return figures;
}

}  // namespace moonquake::bench
