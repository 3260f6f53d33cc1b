// The TCP baseline: one blocking connection between two processes, with one system call for each
// request. A single byte acknowledges a batch of writes, or requests a batch of reads.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "harness/bench/baseline.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/worker_process.h"
#include "harness/process/file_io.h"

namespace moonquake::bench {
namespace {

class BlockingSocket {
 public:
  explicit BlockingSocket(FileDescriptor socket) : socket_(std::move(socket)) {
    const int on = 1;
    setsockopt(socket_.fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  void send(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::send(socket_.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0) throw CaseFailed("the bare socket closed");
      bytes = bytes.subspan(count);
    }
  }

  void receive(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = recv(socket_.fd(), bytes.data(), bytes.size(), 0);
      if (count <= 0) throw CaseFailed("the bare socket closed");
      bytes = bytes.subspan(count);
    }
  }

 private:
  FileDescriptor socket_;
};

std::pair<BlockingSocket, BlockingSocket> connectOnLoopback() {
  const auto make = [] {
    return harness::checkFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "a socket");
  };
  const FileDescriptor listener = make();
  FileDescriptor client = make();
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  if (bind(listener.fd(), generic, length) != 0 || listen(listener.fd(), 1) != 0 ||
      getsockname(listener.fd(), generic, &length) != 0 ||
      connect(client.fd(), generic, length) != 0) {
    harness::throwErrno("cannot connect on loopback");
  }
  return {BlockingSocket(std::move(client)),
          BlockingSocket(harness::checkFd(accept4(listener.fd(), nullptr, nullptr, SOCK_CLOEXEC),
                                          "a socket"))};
}

}  // namespace

PerfStats measureSocket(const BenchCase& bench_case, Duration time) {
  const BaselineMemory source(bench_case.layout(), BufferRole::kSource);
  const BaselineMemory destination(bench_case.layout(), BufferRole::kDestination);
  const std::vector<BufferLayout::OffsetPair> pairs = bench_case.layout().offsetPairs();
  std::array<std::byte, 1> sync_byte{};
  std::pair<BlockingSocket, BlockingSocket> sockets = connectOnLoopback();

  const WorkerProcess server([&](const LineSocket&) {
    for (std::size_t next = 0;;) {
      if (!bench_case.isWrite()) sockets.second.receive(sync_byte);
      for (std::uint64_t i = 0; i < bench_case.batch; ++i) {
        const auto [from, to] = pairs[next++ % pairs.size()];
        bench_case.isWrite() ? sockets.second.receive(destination.at(to))
                             : sockets.second.send(source.at(from));
      }
      if (bench_case.isWrite()) sockets.second.send(sync_byte);
    }
  });
  // The parent closes its copy of the server's socket, so that it reads end of file if the server
  // dies.
  std::optional(std::move(sockets.second)).reset();

  const BlockingSocket& socket = sockets.first;
  bool read_requested = false;
  const auto transfer = [&](std::uint64_t from, std::uint64_t to) {
    if (bench_case.isWrite()) return socket.send(source.at(from));
    if (!std::exchange(read_requested, true)) socket.send(sync_byte);
    socket.receive(destination.at(to));
  };
  const PerfStats stats = timeTransfers(bench_case, time, transfer, [&] {
    if (bench_case.isWrite()) socket.receive(sync_byte);
    read_requested = false;
  });
  destination.verify();
  return stats;
}

}  // namespace moonquake::bench
