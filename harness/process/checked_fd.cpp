#include "harness/process/checked_fd.h"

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

CheckedFd::CheckedFd(int fd, const std::string& what) : fd_(fd) {
  if (fd < 0) throwErrno("cannot open " + what);
}

CheckedFd CheckedFd::create(const std::string& path) {
  return {open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), path};
}

CheckedFd CheckedFd::memoryFile(std::size_t capacity) {
  CheckedFd file(memfd_create("moonquake", MFD_CLOEXEC | MFD_ALLOW_SEALING), "a file in memory");
  if (ftruncate(file.fd_, static_cast<off_t>(capacity)) != 0 ||
      fcntl(file.fd_, F_ADD_SEALS, F_SEAL_GROW) != 0) {
    throwErrno("cannot size a file in memory");
  }
  return file;
}

std::pair<CheckedFd, CheckedFd> CheckedFd::socketPair() {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {CheckedFd(ends[0], "a pair of sockets"), CheckedFd(ends[1], "a pair of sockets")};
}

CheckedFd::~CheckedFd() {
  if (fd_ >= 0) close(fd_);
}

bool CheckedFd::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t count = ::write(fd_, text.data(), text.size());
    if (count < 0) return false;
    text.remove_prefix(count);
  }
  return true;
}

std::string CheckedFd::readWritten(std::size_t from) const {
  const auto start = static_cast<off_t>(from);
  const off_t size = lseek(fd_, 0, SEEK_CUR) - start;
  std::string text(size < 0 ? 0 : size, '\0');
  if (pread(fd_, text.data(), text.size(), start) != size) {
    throwErrno("cannot read a file in memory");
  }
  return text;
}

}  // namespace moonquake::harness
