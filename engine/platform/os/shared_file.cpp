#include "engine/platform/os/shared_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <string>

#include "engine/util/text/errno_text.h"

namespace moonquake::os {
namespace {

Status sharingError(const char* what) {
  return Status::Unavailable(errorText(errno)).withContext(what);
}

}  // namespace

Status createSharedFile(const char* label, std::size_t size, Descriptor& file) {
  // Past that limit the kernel sends a signal that ends the process.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    return Status::Unavailable("shared memory of that size is above the limit on a file's size");
  }
  Descriptor made(memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!made || ftruncate(made.fd(), static_cast<off_t>(size)) != 0 ||
      fcntl(made.fd(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return sharingError("cannot create shared memory");
  }
  file = std::move(made);
  return {};
}

Status sealSharedFile(const Descriptor& file, bool writable) {
  const int seals = F_SEAL_SEAL | (writable ? 0 : F_SEAL_FUTURE_WRITE);
  if (fcntl(file.fd(), F_ADD_SEALS, seals) != 0) return sharingError("cannot seal shared memory");
  return {};
}

FileReference referTo(int fd) {
  struct stat facts{};
  fstat(fd, &facts);
  return {static_cast<std::uint32_t>(fd), facts.st_dev, facts.st_ino};
}

Status openSharedFile(pid_t owner, const FileReference& reference, bool writable,
                      Descriptor& file) {
  // It is identified before it is opened, since opening a device or a pipe has effects.
  const std::string theirs = fmt::format("/proc/{}/fd/{}", owner, reference.fd);
  const Descriptor path(open(theirs.c_str(), O_PATH | O_CLOEXEC));
  struct stat facts{};
  if (!path || fstat(path.fd(), &facts) != 0) return sharingError("cannot find the peer's memory");
  if (!S_ISREG(facts.st_mode) || facts.st_dev != reference.device ||
      facts.st_ino != reference.inode) {
    return Status::Unavailable(theirs + " is not the peer's memory");
  }
  const std::string ours = fmt::format("/proc/thread-self/fd/{}", path.fd());
  file = Descriptor(open(ours.c_str(), (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC));
  return file ? Status() : sharingError("cannot open the peer's memory");
}

Mapping::~Mapping() {
  if (*this) munmap(bytes_.data(), bytes_.size());
}

Status Mapping::make(int fd, std::uint64_t offset, std::size_t size, int protection,
                     Mapping& mapping) {
  const int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* start = mmap(nullptr, size, protection, flags, fd, static_cast<off_t>(offset));
  if (start == MAP_FAILED) return sharingError("cannot map memory");
  mapping = Mapping();
  mapping.bytes_ = {static_cast<std::byte*>(start), size};
  return {};
}

Status Mapping::ofOwn(const Descriptor& file, std::size_t size, Mapping& mapping) {
  return make(file.fd(), 0, size, PROT_READ | PROT_WRITE, mapping);
}

Status Mapping::ofReceived(const Descriptor& file, std::size_t size, bool writable,
                           Mapping& mapping, std::uint64_t offset) {
  const int seals = fcntl(file.fd(), F_GET_SEALS);
  struct stat facts{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.fd(), &facts) != 0 ||
      std::cmp_less(facts.st_size, size) || facts.st_size - size < offset) {
    return Status::InvalidArgument("the peer's shared memory is too short, or could shrink");
  }
  Status status = make(file.fd(), offset, size, PROT_READ | (writable ? PROT_WRITE : 0), mapping);
  if (!status.ok()) return status;
  for (const int advice : {MADV_DONTFORK, MADV_DONTDUMP}) madvise(mapping.data(), size, advice);
  return {};
}

}  // namespace moonquake::os
