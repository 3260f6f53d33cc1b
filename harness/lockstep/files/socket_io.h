// Moves bytes through sockets and pipes. What is sent is in the receiver's buffer at once,
// unless the router drops it.
#pragma once

#include <sys/socket.h>

#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/files/file.h"

namespace moonquake::lockstep {

long sendOnSocket(File& file, const msghdr& message, int flags);
long receiveFromSocket(File& file, msghdr& message, int flags);

/// Calls `function` with the descriptor's file if that is an emulated socket.
template <typename Function>
long onSocket(int fd, Function function) {
  File* file = fileOf(fd);
  if (file == nullptr) return passThrough();
  const auto* socket = kindOf<Socket>(file);
  return socket != nullptr && !socket->isPipe() ? function(*file) : -ENOTSOCK;
}

}  // namespace moonquake::lockstep
