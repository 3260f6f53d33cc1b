#include "engine/transports/file/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>

#include "engine/util/text/errno_text.h"

namespace moonquake::file {
namespace {

// This uses only the kernel's cache, so that an unreachable network file system cannot block the
// caller.
bool cachedStat(int fd, struct statx& info) {
  return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
               STATX_TYPE | STATX_NLINK | STATX_INO | STATX_SIZE, &info) == 0;
}

}  // namespace

Status OpenFile::checkFileType(std::uint32_t mode) {
  if (S_ISREG(mode) || S_ISBLK(mode)) return {};
  return Status::InvalidArgument(S_ISDIR(mode) ? "it is a directory"
                                               : "it is not a regular file or a block device");
}

Status OpenFile::adopt(FileDescriptor descriptor, bool writable,
                       std::shared_ptr<const OpenFile>& file) {
  struct statx info{};
  if (!cachedStat(descriptor.fd(), info)) return Status::Unavailable(errorText(errno));
  if (Status status = checkFileType(info.stx_mode); !status.ok()) return status;
  auto opened = std::make_shared<OpenFile>();
  opened->descriptor_ = std::move(descriptor);
  opened->writable_ = writable;
  opened->was_linked_ = info.stx_nlink > 0;
  opened->inode_ = S_ISBLK(info.stx_mode)
                       ? Inode{makedev(info.stx_rdev_major, info.stx_rdev_minor), 0}
                       : Inode{makedev(info.stx_dev_major, info.stx_dev_minor), info.stx_ino};
  file = std::move(opened);
  return {};
}

std::uint64_t OpenFile::size() const {
  struct statx info{};
  if (cachedStat(fd(), info) && S_ISREG(info.stx_mode)) return info.stx_size;
  return std::max<off_t>(lseek(fd(), 0, SEEK_END), 0);
}

bool OpenFile::removed() const {
  struct statx info{};
  return was_linked_ && cachedStat(fd(), info) && info.stx_nlink == 0;
}

}  // namespace moonquake::file
