// A TCP, UDP or Unix socket, or one end of a pipe.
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

struct Socket {
  enum class State : std::uint8_t { kUnconnected, kListening, kConnected, kDisconnected };

  int domain = AF_UNSPEC;
  int type = SOCK_STREAM;
  State state = State::kUnconnected;
  bool bound = false;
  SocketAddress local{};
  SocketAddress remote{};
  File* peer = nullptr;  ///< It is null once the other end has been closed.
  int owner_pid = 0;
  int peer_pid = 0;

  SharedList<Message> received{};
  std::size_t received_bytes = 0;
  /// A sender has found no room in `received`, and must hear when there is some.
  bool sender_waits = false;
  bool cannot_receive = false;
  bool cannot_send = false;
  int error = 0;
  /// A connect that did not block has yet to report how it ended.
  bool connect_unreported = false;

  SharedList<File*> backlog{};
  /// The values that setsockopt gave, by level and name.
  SharedMap<std::pair<int, int>, std::array<char, 16>> options{};

  bool isPipe() const { return domain == AF_UNSPEC; }
  bool isIp() const { return domain == AF_INET || domain == AF_INET6; }
  bool isTcp() const { return isIp() && type == SOCK_STREAM; }

  /// It is all zeros if it was never set.
  template <typename T = int>
  T option(int level, int name) const {
    T value{};
    if (const auto found = options.find(std::pair(level, name)); found != options.end())
      lockstepCopy(&value, found->second.data(), sizeof value);
    return value;
  }
};

Socket& socketOf(File& file);

/// How many bytes may wait to be read from this socket.
std::size_t capacityOf(const Socket& socket);
std::uint32_t eventsOf(const Socket& socket);
/// `name` is SO_RCVTIMEO or SO_SNDTIMEO.
Nanos deadlineOf(const Socket& socket, int name);

void join(File& one, File& other);
/// The connection ends with that error, as when a TCP reset arrives.
void abortConnection(File& file, int error);
/// The socket sends no more, and its peer reads the end of the stream.
void stopSending(Socket& socket);
void closeSocket(File& file);
long controlSocket(Socket& socket, unsigned request, void* argument);

}  // namespace moonquake::lockstep
