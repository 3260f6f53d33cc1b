// Unix sockets in the abstract namespace. They pass descriptors between the processes of one
// network namespace, and leave no file behind. The sockets that are opened here never block.
#pragma once

#include <moonquake/status.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "engine/platform/os/socket.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::os {

/// Identifies where an abstract socket's name is valid: the kernel's boot id and the calling
/// thread's network namespace. It is empty without /proc.
std::string unixSocketScope();

Status listenUnix(std::string_view name, Socket& listener);
/// Returns an empty socket if no connection is pending.
Socket acceptUnix(const Socket& listener);
/// Connects and sends `hello`. It succeeds before the listener accepts, which then finds `hello`
/// waiting.
Status connectUnix(std::string_view name, std::span<const std::byte> hello, Socket& socket);
/// Returns whether a message of exactly that size was waiting.
bool receiveHello(const Socket& socket, std::span<std::byte> hello);

/// These two take any Unix socket that keeps message boundaries, and block if it does.
Status sendDescriptor(int socket, int fd, std::uint64_t tag = 0);
/// On a socket that does not block, the descriptor must already have been sent. Earlier ones with
/// another tag, which nobody has claimed, are closed.
Status receiveDescriptor(int socket, FileDescriptor& descriptor, std::uint64_t tag = 0);

/// Sends a message that only wakes the other end. If the socket is full, earlier ones will do so.
void sendWakeup(const Socket& socket);
/// Discards those messages. Returns false if the other end has been closed.
bool receiveWakeups(const Socket& socket);

/// Whether the other end has been closed, as happens when its process exits.
bool peerClosed(const Socket& socket);

/// The id of the process that created the other end, or 0 if that is not visible to this process.
pid_t peerPid(const Socket& socket);
/// Returns a pidfd for that process, or an empty descriptor if the kernel cannot provide one.
FileDescriptor openPeerPidfd(const Socket& socket);
/// Whether all threads of the pidfd's process have exited, and so have closed their files.
bool processExited(const FileDescriptor& process);

}  // namespace moonquake::os
