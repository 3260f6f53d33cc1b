#include "faultproxy/soft_rdma/fabric/packet_socket.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <string>
#include <type_traits>

#include "faultproxy/soft_rdma/device/rc_protocol.h"
#include "faultproxy/soft_rdma/fabric/abstract_socket_address.h"

namespace moonquake::soft {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
/// The kernel caps this at net.core.wmem_max, whose default still leaves room for six trains.
constexpr int kSendBufferBytes = 1 << 20;

/// Part of every name, so that builds which disagree about `Header` never meet.
constexpr std::string_view kPrefix = "moonquake/wire1/";

struct Header {
  SoftGid source;
  SoftGid destination;
  std::uint64_t remote_addr;
  std::uint32_t destination_qp, psn, count, mtu, offset, length, rkey, immediate;
  std::uint32_t kind;
  std::uint16_t has_immediate, rnr_timer;
};
static_assert(std::has_unique_object_representations_v<Header>, "padding would leak the stack");

SocketName nameOf(std::string_view fabric, const SoftGid& gid) {
  return SocketName(
      fmt::format("{}{}/{}/{:02x}", kPrefix, geteuid(), fabric, fmt::join(nicOf(gid), "")));
}

OwnedFd openSocket() { return OwnedFd(socket(AF_UNIX, SOCK_SEQPACKET | kSocketFlags, 0)); }

OwnedFd ifOurs(OwnedFd socket) {
  if (!socket || sameUser(socket.get())) return socket;
  errno = EACCES;
  return OwnedFd();
}

/// What `SoftPacket::split` relies on. The device checks the rest.
bool plausible(const Header& header, std::size_t payload_bytes) {
  return header.kind <= static_cast<std::uint32_t>(SoftPacket::Kind::kNakOperation) &&
         header.mtu > 0 && header.count == packetsFor(payload_bytes, header.mtu);
}

}  // namespace

OwnedFd listenAs(std::string_view fabric, const SoftGid& gid) {
  const SocketName name = nameOf(fabric, gid);
  OwnedFd socket = openSocket();
  const bool listens = socket && bind(socket.get(), name.get(), name.size) == 0 &&
                       listen(socket.get(), SOMAXCONN) == 0;
  return listens ? std::move(socket) : OwnedFd();
}

OwnedFd connectTo(std::string_view fabric, const SoftGid& gid) {
  const SocketName name = nameOf(fabric, gid);
  OwnedFd socket = openSocket();
  if (!socket || connect(socket.get(), name.get(), name.size) != 0) return OwnedFd();
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &kSendBufferBytes, sizeof kSendBufferBytes);
  return ifOurs(std::move(socket));
}

OwnedFd acceptFrom(const OwnedFd& listener) {
  return ifOurs(OwnedFd(accept4(listener.get(), nullptr, nullptr, kSocketFlags)));
}

bool sendTrain(const OwnedFd& socket, const SoftPacket& packet) {
  Header header{.source = packet.source,
                .destination = packet.destination,
                .remote_addr = packet.remote_addr,
                .destination_qp = packet.destination_qp,
                .psn = packet.psn,
                .count = packet.count,
                .mtu = packet.mtu,
                .offset = packet.offset,
                .length = packet.length,
                .rkey = packet.rkey,
                .immediate = packet.immediate,
                .kind = static_cast<std::uint32_t>(packet.kind),
                .has_immediate = packet.has_immediate,
                .rnr_timer = packet.rnr_timer};
  const auto payload = packet.payload.bytes();
  std::array parts = {iovec{&header, sizeof header},
                      iovec{const_cast<std::byte*>(payload.data()), payload.size()}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return sendmsg(socket.get(), &message, MSG_NOSIGNAL) >= 0;
}

TrainReader::Result TrainReader::read(const OwnedFd& socket, SoftPacket& packet) {
  if (space_.size() == 0) space_ = SoftPayload(kMaxTrainBytes);
  Header header{};
  std::array parts = {iovec{&header, sizeof header}, iovec{space_.bytes().data(), space_.size()}};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t bytes = recvmsg(socket.get(), &message, 0);
  if (bytes < 0 && errno == EAGAIN) return kNothingYet;
  if (bytes < ssize_t{sizeof header} || (message.msg_flags & MSG_TRUNC) != 0) return kEnd;
  const std::size_t payload_bytes = bytes - sizeof header;
  if (!plausible(header, payload_bytes)) return kEnd;

  packet = {.source = header.source,
            .destination = header.destination,
            .destination_qp = header.destination_qp,
            .kind = static_cast<SoftPacket::Kind>(header.kind),
            .psn = header.psn,
            .count = header.count,
            .mtu = header.mtu,
            .offset = header.offset,
            .length = header.length,
            .remote_addr = header.remote_addr,
            .rkey = header.rkey,
            .has_immediate = header.has_immediate != 0,
            .immediate = header.immediate,
            .rnr_timer = static_cast<std::uint8_t>(header.rnr_timer)};
  // A small train is copied, so that it takes little memory if a fault keeps it.
  if (payload_bytes > space_.size() / 2) {
    packet.payload = std::exchange(space_, {});
    packet.payload.truncate(payload_bytes);
  } else {
    packet.payload = SoftPayload(payload_bytes);
    std::copy_n(space_.bytes().data(), payload_bytes, packet.payload.bytes().data());
  }
  return kTrain;
}

}  // namespace moonquake::soft
