#include "engine/transports/file/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>

#include "engine/util/text/errno_text.h"

namespace moonquake::file {
namespace {

// From the kernel's cache: a network file system that is away must not hold up the caller.
bool cachedFacts(int fd, struct statx& facts) {
  return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
               STATX_TYPE | STATX_NLINK | STATX_INO | STATX_SIZE, &facts) == 0;
}

}  // namespace

Status OpenFile::checkKind(std::uint32_t mode) {
  if (S_ISREG(mode) || S_ISBLK(mode)) return {};
  return Status::InvalidArgument(S_ISDIR(mode) ? "it is a directory"
                                               : "it is not a regular file or a block device");
}

Status OpenFile::adopt(os::Descriptor descriptor, bool writable,
                       std::shared_ptr<const OpenFile>& file) {
  struct statx facts{};
  if (!cachedFacts(descriptor.fd(), facts)) return Status::Unavailable(errorText(errno));
  if (Status status = checkKind(facts.stx_mode); !status.ok()) return status;
  auto opened = std::make_shared<OpenFile>();
  opened->descriptor_ = std::move(descriptor);
  opened->writable_ = writable;
  opened->named_ = facts.stx_nlink > 0;
  opened->inode_ = S_ISBLK(facts.stx_mode)
                       ? Inode{makedev(facts.stx_rdev_major, facts.stx_rdev_minor), 0}
                       : Inode{makedev(facts.stx_dev_major, facts.stx_dev_minor), facts.stx_ino};
  file = std::move(opened);
  return {};
}

std::uint64_t OpenFile::size() const {
  struct statx facts{};
  if (cachedFacts(fd(), facts) && S_ISREG(facts.stx_mode)) return facts.stx_size;
  return std::max<off_t>(lseek(fd(), 0, SEEK_END), 0);
}

bool OpenFile::removed() const {
  struct statx facts{};
  return named_ && cachedFacts(fd(), facts) && facts.stx_nlink == 0;
}

}  // namespace moonquake::file
