// read, write, send, recv and their variants.
#include <fcntl.h>
#include <sys/socket.h>

#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/files/event_files.h"
#include "harness/lockstep/files/socket_io.h"

namespace moonquake::lockstep {
namespace {

long readVector(int fd, iovec* parts, std::size_t count) {
  File* file = fileOf(fd);
  if (file == nullptr) return passThrough();
  if (kindOf<Socket>(file) == nullptr) return readEventFile(*file, Buffers({parts, count}));
  msghdr message{.msg_iov = parts, .msg_iovlen = count};
  return receiveFromSocket(*file, message, 0);
}

long writeVector(int fd, iovec* parts, std::size_t count) {
  File* file = fileOf(fd);
  if (file == nullptr) return passThrough();
  if (kindOf<Socket>(file) == nullptr) return writeEventFile(*file, Buffers({parts, count}));
  return sendOnSocket(*file, {.msg_iov = parts, .msg_iovlen = count}, 0);
}

template <long (*Vectored)(int, iovec*, std::size_t)>
long withOneBuffer(int fd, void* buffer, std::size_t size) {
  iovec part{buffer, size};
  return Vectored(fd, &part, 1);
}

long spliceMemory(int fd, iovec* parts, std::size_t count, unsigned flags) {
  File* file = fileOf(fd);
  const auto* pipe = kindOf<Socket>(file);
  if (pipe == nullptr || !pipe->isPipe()) return file == nullptr ? passThrough() : -EBADF;
  msghdr message{.msg_iov = parts, .msg_iovlen = count};
  const int wait = (flags & SPLICE_F_NONBLOCK) != 0 ? MSG_DONTWAIT : 0;
  return pipe->cannot_send ? receiveFromSocket(*file, message, wait)
                           : sendOnSocket(*file, message, wait);
}

long receiveMessage(int fd, msghdr* message, int flags) {
  return onSocket(fd, [&](File& file) { return receiveFromSocket(file, *message, flags); });
}

long sendMessage(int fd, const msghdr* message, int flags) {
  return onSocket(fd, [&](File& file) { return sendOnSocket(file, *message, flags); });
}

long receiveFrom(int fd, void* buffer, std::size_t size, int flags, void* address,
                 socklen_t* address_size) {
  iovec part{buffer, size};
  const bool named = address != nullptr && fileOf(fd) != nullptr;
  msghdr message{address, named ? *address_size : 0, &part, 1};
  const long result = receiveMessage(fd, &message, flags);
  if (named && result >= 0) *address_size = message.msg_namelen;
  return result;
}

long sendTo(int fd, void* buffer, std::size_t size, int flags, void* address,
            socklen_t address_size) {
  iovec part{buffer, size};
  const msghdr message{address, address_size, &part, 1};
  return sendMessage(fd, &message, flags);
}

long sendMessages(int fd, mmsghdr* messages, unsigned count, int flags) {
  if (fileOf(fd) == nullptr) return passThrough();
  for (unsigned i = 0; i < count; ++i) {
    const long result = sendMessage(fd, &messages[i].msg_hdr, flags);
    if (result < 0) return i > 0 ? i : result;
    messages[i].msg_len = result;
  }
  return count;
}

}  // namespace

void addReadWriteCalls(CallTable& table) {
  table.add<withOneBuffer<readVector>>(SYS_read, Observed::kOnEmulatedFile);
  table.add<withOneBuffer<writeVector>>(SYS_write, Observed::kOnEmulatedFile);
  table.add<readVector>(SYS_readv, Observed::kOnEmulatedFile);
  table.add<writeVector>(SYS_writev, Observed::kOnEmulatedFile);
  table.add<spliceMemory>(SYS_vmsplice, Observed::kOnEmulatedFile);
  table.add<receiveFrom>(SYS_recvfrom, Observed::kOnEmulatedFile);
  table.add<sendTo>(SYS_sendto, Observed::kOnEmulatedFile);
  table.add<receiveMessage>(SYS_recvmsg, Observed::kOnEmulatedFile);
  table.add<sendMessage>(SYS_sendmsg, Observed::kOnEmulatedFile);
  table.add<sendMessages>(SYS_sendmmsg, Observed::kOnEmulatedFile);
}

}  // namespace moonquake::lockstep
