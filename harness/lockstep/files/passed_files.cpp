#include "harness/lockstep/files/passed_files.h"

#include <fcntl.h>

#include <cerrno>

#include "harness/lockstep/files/file.h"

namespace moonquake::lockstep {
namespace {

/// A message of the real socket, with one descriptor.
struct TaggedDescriptor {
  std::uint64_t tag = 0;
  struct {
    std::array<char, sizeof(cmsghdr)> header;
    int fd;
  } control alignas(cmsghdr){};

  long transfer(long call, int socket, int flags) {
    *reinterpret_cast<cmsghdr*>(&control) = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    iovec part{&tag, sizeof tag};
    msghdr message{nullptr, 0, &part, 1, &control, CMSG_LEN(sizeof(int))};
    const long result = raw(call, socket, &message, flags | MSG_DONTWAIT);
    return result < 0 ? result : (message.msg_flags & MSG_CTRUNC) != 0 ? -EMFILE : 0;
  }
};

long storeRealFile(int fd, std::uint64_t tag) {
  return TaggedDescriptor{tag, {.fd = fd}}.transfer(SYS_sendmsg, kPassedFdsIn, 0);
}

long fetchRealFile(std::uint64_t tag, int flags) {
  for (TaggedDescriptor next;;) {
    if (const long error = next.transfer(SYS_recvmsg, kPassedFdsOut, flags)) return error;
    if (next.tag == tag) return next.control.fd;
    storeRealFile(next.control.fd, next.tag);
    raw(SYS_close, next.control.fd);
  }
}

void dropFile(const PassedFile& passed) {
  if (passed.file != nullptr) return release(*passed.file);
  raw(SYS_close, fetchRealFile(passed.tag, 0));
}

long giveFile(const PassedFile& passed, int flags) {
  if (passed.file == nullptr) return fetchRealFile(passed.tag, flags & MSG_CMSG_CLOEXEC);
  const long fd = addDescriptor(*passed.file, (flags & MSG_CMSG_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  release(*passed.file);
  return fd;
}

}  // namespace

long holdFiles(const msghdr& message, PassedFiles& files) {
  const auto* control = static_cast<const char*>(message.msg_control);
  for (std::size_t at = 0; at + sizeof(cmsghdr) <= message.msg_controllen;) {
    const auto& header = *reinterpret_cast<const cmsghdr*>(control + at);
    if (header.cmsg_len < sizeof header) return -EINVAL;
    at += CMSG_ALIGN(header.cmsg_len);
    if (header.cmsg_level != SOL_SOCKET || header.cmsg_type != SCM_RIGHTS) continue;
    const std::size_t count = (header.cmsg_len - sizeof header) / sizeof(int);
    for (const int fd : std::span(reinterpret_cast<const int*>(&header + 1), count)) {
      const PassedFile passed{fileOf(fd), ++machine().files_created};
      if (passed.file != nullptr) {
        ++passed.file->references;
      } else if (const long error = storeRealFile(fd, passed.tag)) {
        dropFiles(files);
        return error == -EAGAIN ? -ETOOMANYREFS : error;
      }
      files.push_back(passed);
    }
  }
  return 0;
}

void giveFiles(PassedFiles& files, msghdr& message, int flags) {
  const std::size_t room = std::exchange(message.msg_controllen, 0);
  auto* header = static_cast<cmsghdr*>(message.msg_control);
  std::size_t given = 0;
  for (const PassedFile& passed : std::exchange(files, {})) {
    long fd = -1;
    if (CMSG_LEN((given + 1) * sizeof(int)) <= room) {
      fd = giveFile(passed, flags);
    } else {
      dropFile(passed);
    }
    if (fd < 0) {
      message.msg_flags |= MSG_CTRUNC;
      continue;
    }
    reinterpret_cast<int*>(header + 1)[given++] = static_cast<int>(fd);
    *header = {CMSG_LEN(given * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    message.msg_controllen = std::min(CMSG_SPACE(given * sizeof(int)), room);
  }
}

void dropFiles(PassedFiles& files) {
  for (const PassedFile& passed : std::exchange(files, {})) dropFile(passed);
}

}  // namespace moonquake::lockstep
