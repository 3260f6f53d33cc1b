// A TCP, UDP, Unix or netlink socket, or one end of a pipe.
#pragma once

#include <sys/socket.h>

#include <cstdint>

#include "harness/lockstep/files/passed_files.h"
#include "harness/lockstep/files/socket_address.h"
#include "harness/lockstep/scheduler/machine.h"

namespace moonquake::lockstep {

/// The bytes of one write. It owns `bytes`, which `discard` frees.
struct Message {
  char* bytes = nullptr;
  std::size_t size = 0;
  std::size_t consumed = 0;
  PassedFiles files{};
  SocketAddress* sender = nullptr;  ///< Only a datagram has one.
};
void discard(Message& message);

struct TcpState {
  Timer timer{Timer::Kind::kTcp};
  /// A packet or its acknowledgement was lost, and the timer will retransmit it.
  bool stalled = false;
  SharedList<Message> unsent{};
  std::size_t unsent_bytes = 0;
  std::size_t unacknowledged_bytes = 0;
  int retransmits = 0;
  Nanos first_retransmit = kNever;
  Nanos window_closed_since = kNever;
  Nanos last_heard = 0;
  int probes = 0;  ///< The keepalive probes that have had no answer.
  /// The socket has been closed, and holds its own file open until its FIN is acknowledged.
  bool orphaned = false;

  void hear() {
    last_heard = machine().now;
    probes = 0;
  }
};

struct Socket {
  enum class State : std::uint8_t {
    kUnconnected,
    kListening,
    kConnecting,
    kConnected,
    kDisconnected
  };
  using OptionValue = std::array<char, 16>;

  int domain = AF_UNSPEC;
  int type = SOCK_STREAM;
  State state = State::kUnconnected;
  HostAddress host = 0;
  bool bound = false;
  SocketAddress local{};
  SocketAddress remote{};
  File* peer = nullptr;  ///< It is null once the other end has been closed.
  int owner_pid = 0;
  int peer_pid = 0;

  SharedList<Message> received{};
  std::size_t received_bytes = 0;
  std::size_t send_buffer = 0;
  std::size_t receive_buffer = 0;
  /// It has found no room to send, and must hear when there is some.
  mutable bool waits_for_room = false;
  bool cannot_receive = false;
  bool cannot_send = false;
  int error = 0;
  /// A connect that did not block has yet to report how it ended.
  bool connect_unreported = false;

  TcpState tcp{};

  SharedList<File*> backlog{};
  std::size_t max_backlog = 0;
  /// The values that setsockopt gave, by level and name.
  SharedMap<std::pair<int, int>, OptionValue> options{};

  bool isPipe() const { return domain == AF_UNSPEC; }
  bool isIp() const { return domain == AF_INET || domain == AF_INET6; }
  bool isTcp() const { return isIp() && type == SOCK_STREAM; }

  /// It is all zeros if it was never set, and has no default.
  template <typename T = int>
  T option(int level, int name) const {
    T value{};
    if (const auto found = options.find(std::pair(level, name)); found != options.end())
      lockstepCopy(&value, found->second.data(), sizeof value);
    return value;
  }
};

/// Returns a socket of the current process, with the defaults of its kind. AF_UNSPEC makes one end
/// of a pipe.
Socket newSocket(int domain, int type);
Socket& socketOf(File& file);

/// How many bytes this socket may have sent that its peer has yet to read, and how many it has.
std::size_t capacityOf(const Socket& socket);
std::size_t outstandingBytes(const Socket& socket);
/// TCP's autotuning, which leaves alone a buffer whose size the program has set.
void growBuffers(Socket& sender, Socket& receiver, std::size_t bytes_read);
/// As in Linux, a sender is woken only when half of a socket's buffer is free, or a page of a
/// pipe's.
bool hasRoomToSend(const Socket& socket);
std::uint32_t eventsOf(const Socket& socket);
/// `name` is SO_RCVTIMEO or SO_SNDTIMEO.
Nanos deadlineOf(const Socket& socket, int name);

void join(File& one, File& other);
bool hasFullBacklog(const Socket& listener);
/// Connects the client to a new socket with that address, which waits to be accepted.
void queueConnection(File& client, File& listener, const SocketAddress& address);

void deliver(File& receiver, Message message);
void deliverEndOfStream(File& receiver);
/// The socket leaves its peer, which hears of that unless the router drops the packet.
void sendReset(Socket& socket);
/// The connection ends with that error, as when a TCP reset arrives. The peer is not told.
void abortConnection(File& file, int error);
/// The socket sends no more, and its peer reads the end of the stream.
void stopSending(File& file);
/// Returns false if the socket still has something to send, and will release the file itself.
bool closeSocket(File& file);
long controlSocket(Socket& socket, unsigned request, void* argument);

}  // namespace moonquake::lockstep
