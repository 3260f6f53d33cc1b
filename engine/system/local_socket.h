// Unix sockets in the abstract namespace, which carry descriptors between the processes of one
// network namespace and leave no name behind. None of these blocks.
#pragma once

#include <moonquake/status.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "engine/system/descriptor.h"
#include "engine/system/socket.h"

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

}  // namespace moonquake::os
