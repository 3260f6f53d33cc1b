#include "harness/process/file_io.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace moonquake::harness {

void throwErrno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

FileDescriptor checkFd(int fd, const std::string& what) {
  if (fd < 0) throwErrno("cannot open " + what);
  return FileDescriptor(fd);
}

FileDescriptor createFile(const std::string& path) {
  return checkFd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), path);
}

FileDescriptor makeMemoryFile(std::size_t capacity) {
  FileDescriptor file =
      checkFd(memfd_create("moonquake", MFD_CLOEXEC | MFD_ALLOW_SEALING), "a file in memory");
  if (ftruncate(file.fd(), static_cast<off_t>(capacity)) != 0 ||
      fcntl(file.fd(), F_ADD_SEALS, F_SEAL_GROW) != 0) {
    throwErrno("cannot size a file in memory");
  }
  return file;
}

std::pair<FileDescriptor, FileDescriptor> makeSocketPair() {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {checkFd(ends[0], "a pair of sockets"), checkFd(ends[1], "a pair of sockets")};
}

bool writeAll(const FileDescriptor& file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(file.fd(), text.data(), text.size());
    if (count < 0) return false;
    text.remove_prefix(count);
  }
  return true;
}

std::string readWritten(const FileDescriptor& file, std::size_t from) {
  const auto start = static_cast<off_t>(from);
  const off_t size = lseek(file.fd(), 0, SEEK_CUR) - start;
  std::string text(size < 0 ? 0 : size, '\0');
  if (pread(file.fd(), text.data(), text.size(), start) != size) {
    throwErrno("cannot read a file in memory");
  }
  return text;
}

}  // namespace moonquake::harness
