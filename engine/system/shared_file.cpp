#include "engine/system/shared_file.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>

#include "engine/text/errno_text.h"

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

Status Mapping::ofOwn(const Descriptor& file, std::size_t size, Mapping& mapping,
                      std::uint64_t offset) {
  return make(file.fd(), offset, size, PROT_READ | PROT_WRITE, mapping);
}

Status Mapping::ofReceived(const Descriptor& file, std::size_t size, bool writable,
                           Mapping& mapping) {
  const int seals = fcntl(file.fd(), F_GET_SEALS);
  struct stat facts{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.fd(), &facts) != 0 ||
      std::cmp_less(facts.st_size, size)) {
    return Status::InvalidArgument("the peer's shared memory is too short, or could shrink");
  }
  Status status = make(file.fd(), 0, size, PROT_READ | (writable ? PROT_WRITE : 0), mapping);
  if (!status.ok()) return status;
  for (const int advice : {MADV_DONTFORK, MADV_DONTDUMP}) madvise(mapping.data(), size, advice);
  return {};
}

void Mapping::placeLike(const void* model) {
  constexpr unsigned long kMaxNodes = 1024;
  int mode = MPOL_DEFAULT;
  std::array<std::uint64_t, kMaxNodes / 64> nodes{};
  if (syscall(SYS_get_mempolicy, &mode, nodes.data(), kMaxNodes, model, long{MPOL_F_ADDR}) == 0 &&
      mode != MPOL_DEFAULT) {
    syscall(SYS_mbind, data(), bytes_.size(), long{mode}, nodes.data(), kMaxNodes, 0L);
  }
}

Status Mapping::moveFront(std::size_t size, void* to) {
  if (mremap(data(), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED) {
    return sharingError("cannot move memory");
  }
  bytes_ = bytes_.subspan(size);
  return {};
}

}  // namespace moonquake::os
