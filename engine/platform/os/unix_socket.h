// Unix sockets in the abstract namespace, which carry descriptors between the processes of one
// network namespace and leave no name behind. None of these blocks.
#pragma once

#include <moonquake/status.h>
#include <sys/types.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "engine/platform/os/file_descriptor.h"
#include "engine/platform/os/socket.h"

namespace moonquake::os {

/// Names this boot of this kernel, and the calling thread's network namespace. Empty without /proc.
std::string localSocketRealm();

Status listenLocally(std::string_view name, Socket& listener);
/// None if nobody waits.
Socket acceptLocally(const Socket& listener);
/// It succeeds before the listener accepts, and `greeting` is then waiting for it.
Status connectLocally(std::string_view name, std::span<const std::byte> greeting, Socket& socket);
/// Whether a message of exactly that size was waiting.
bool receiveGreeting(const Socket& socket, std::span<std::byte> greeting);

Status sendDescriptor(const Socket& socket, int fd);
/// One that has been sent already.
Status receiveDescriptor(const Socket& socket, Descriptor& descriptor);

/// Whether the other end has been closed, as it is when its process ends.
bool otherEndClosed(const Socket& socket);

/// The id of the process that made the other end, or 0 if this one cannot see it.
pid_t processAtOtherEnd(const Socket& socket);
/// A pidfd for that process, or none if the kernel gives none.
Descriptor openProcessAtOtherEnd(const Socket& socket);
/// Whether all of its threads have exited, and so have closed their files.
bool processEnded(const Descriptor& process);

}  // namespace moonquake::os
